#include "cli/commands.hpp"

#include "analysis/report.hpp"
#include "cli/console.hpp"
#include "render/report_json.hpp"
#include "render/report_text.hpp"

namespace stepwatch::detail {

int run_report(const ReportArguments& arguments, const ReadOptions& reading, const Output& output) {
  const double now_s = unix_now_s();
  const Report report = make_report(read_table(arguments.path, reading), now_s);
  output.write(arguments.json ? report_json(report) : report_text(report, output.screen));
  return ExitStatus::fine;
}

}  // namespace stepwatch::detail
