// The grammar of the command line.
#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "stepwatch/version.hpp"

namespace stepwatch::detail {
namespace {

void add_foreign_log_options(CLI::App& command, ForeignOptions& options) {
  const std::string group = "For logs that other tools wrote";
  command.add_option("--step-key", options.step_key, "The key that numbers the steps")
      ->group(group);
  command.add_option("--time-key", options.time_key, "The key that tells the time")->group(group);
  command.add_option("--time-unit", options.time_unit, "The unit of that time")
      ->check(CLI::IsMember({"ns", "us", "ms", "s", "min", "h", "d"}))
      ->group(group);
}

}  // namespace

int run_command_line(int argc, const char* const* argv, const Output& output) {
  CLI::App app("Says how fast a training run went, and where its time went.", "stepwatch");
  app.set_version_flag("--version", "stepwatch " + std::string(version));
  app.require_subcommand(0, 1);
  ReadOptions reading{.warn = output.warn};

  ReportArguments report;
  CLI::App* report_command = app.add_subcommand("report", "Say where a run's time went");
  report_command->add_option("PATH", report.path, "A run's directory, or a log")->required();
  report_command->add_flag("--json", report.json, "Print JSON in place of text");

  for (CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() != "watch") add_foreign_log_options(*command, reading.foreign);
  }

  try {
    app.parse(argc, argv);
    if (*report_command) return run_report(report, reading, output);
    output.warn("name a command: report, watch, compare or export; see stepwatch --help");
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    output.write(text.str());
    return ExitStatus::fine;
  } catch (const CLI::ParseError& error) {
    output.warn(std::string(error.what()) + "; see stepwatch --help");
  } catch (const std::exception& error) {
    output.warn(error.what());
  }
  return ExitStatus::bad_input;
}

}  // namespace stepwatch::detail
