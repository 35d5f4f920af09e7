#include "launch/launch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>
#include <ranges>

#include "exchange/launcher.hpp"
#include "journal/attempts.hpp"
#include "journal/process_exit.hpp"
#include "journal/run_directory.hpp"
#include "launch/child_process.hpp"
#include "launch/roll.hpp"
#include "report/report.hpp"
#include "support/host.hpp"
#include "support/memory_limits.hpp"
#include "support/secrets.hpp"
#include "support/thread.hpp"

namespace stepwatch::detail {
namespace {

namespace fs = std::filesystem;

// Each rank may have a `stepwatch run` of its own, as under `srun stepwatch run`.
bool is_one_of_several() {
  const auto place = launcher_placement();
  return place && place->world_size > 1;
}

std::string new_directory(const std::vector<std::string>& command) {
  if (is_one_of_several() && !placed_by_srun())
    throw std::invalid_argument("this is one of several ranks, so give them all the same --dir");
  const auto script =
      std::ranges::find_if(command, [](const std::string& word) { return word.ends_with(".py"); });
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", ::localtime_r(&now, &local));
  // The process's number keeps apart the runs of a sweep that start together.
  return fmt::format("runs/{}-{}-{}",
                     script == command.end() ? "run" : fs::path(*script).stem().string(),
                     time.data(), ::getpid());
}

// Returns whether rank 0 was among the processes.
bool note_exits(const OpenedRun& opened, const ChildEnd& child, bool out_of_memory) {
  const std::string& dir = opened.dir;
  const RunData run = read_run(dir, {});
  const bool all_clean =
      run.ending.error.empty() && std::ranges::all_of(run.ends, &RankEnd::closed);
  bool has_lead = false;
  const std::vector<Attempt> attempts = list_attempts(dir, {});
  for (const auto& [path, header, size] : attempts.back().journals) {
    if (header.host != host_name() || !opened.processes.contains(header.process)) continue;
    has_lead |= header.setup.rank == 0;
    const auto end = std::ranges::find(run.ends, header.setup.rank, &RankEnd::rank);
    if (end == run.ends.end() || ::kill(static_cast<pid_t>(header.process), 0) == 0) continue;
    // A launcher's status says nothing of any one rank, unless nothing else explains it.
    const bool is_its_own = header.process == child.process || all_clean;
    if (end->closed && !(is_its_own && child.status != 0)) continue;
    if (is_its_own || !end->exit) {
      write_process_exit(path, {is_its_own ? child.error() : "", out_of_memory});
      if (!opened.url.empty()) opened.upload.run(header.setup.rank);
    }
  }
  return has_lead;
}

void tell_verdict(const std::string& dir, const Warn& tell) {
  constexpr std::size_t most_findings = 8;
  const Report report = read_report(dir, {}, Now{unix_now_s()});
  tell(report.verdict);
  for (const Finding& finding :
       report.findings | std::views::take(most_findings) | std::views::drop(1)) {
    if (finding.kind != "died") tell(finding.verdict);
  }
  const fs::path near = fs::proximate(dir);
  tell("for more: stepwatch report " + (near.string().starts_with("..") ? dir : near.string()));
}

}  // namespace

int launch(Launch launch, const Warn& tell) {
  const fs::path site = fs::absolute(launch.program).parent_path().parent_path() / "_auto/site";
  if (!fs::exists(site / "sitecustomize.py")) {
    throw std::invalid_argument(
        "run is part of the Python package; install that beside torch or JAX, and run python -m "
        "stepwatch run");
  }
  std::string& dir = launch.dir;
  if (dir.empty()) dir = new_directory(launch.command);
  const bool is_url = dir.find("://") != std::string::npos;
  if (!is_url) dir = fs::absolute(dir);
  const std::size_t journals_before = journal_paths(dir).size();
  const std::string python_path = environment("PYTHONPATH");
  const MemoryLimits memory;
  const std::int64_t kills_before = memory.out_of_memory_kills();
  std::optional<Roll> roll(std::in_place);

  const ChildEnd child =
      run_child(launch.command,
                {{"PYTHONPATH", site.string() + (python_path.empty() ? "" : ":") + python_path},
                 {"STEPWATCH_RUN_DIR", dir},
                 {"STEPWATCH_RUN_ROLL", roll->path()},
                 {"STEPWATCH_RUN_UPLOADS", roll->uploads_path()},
                 {"STEPWATCH_RUN_RESUMES", journals_before > 0 ? "1" : ""},
                 {"STEPWATCH_RUN_STEP", launch.step},
                 {"STEPWATCH_RUN_LOSS", launch.loss},
                 {"STEPWATCH_RUN_BATCH", launch.batch}});

  const auto failure = failure_of([&] {
    // Ranks on other hosts are not on the roll.
    const bool has_grown = journal_paths(dir).size() > journals_before;
    OpenedRun opened = roll->last_run();
    if (child.start_error != 0) {
      return tell(masked(launch.command[0]) + ": " +
                  (child.start_error == ENOENT
                       ? "command not found"
                       : std::generic_category().message(child.start_error)));
    }
    if (opened.processes.empty() && !has_grown)
      return tell("nothing was recorded, since no training by torch or JAX was seen");
    if (opened.processes.empty()) opened.dir = dir;
    const bool out_of_memory = child.status != 0 && memory.out_of_memory_kills() > kills_before;
    const bool has_lead = note_exits(opened, child, out_of_memory);
    if (!opened.url.empty()) {
      tell("for the verdict: stepwatch report " + opened.url);
    } else if (has_lead || !is_one_of_several()) {
      tell_verdict(opened.dir, tell);
    }
  });
  if (failure) tell("there is no verdict: " + *failure);
  roll.reset();
  return end_like(child);
}

}  // namespace stepwatch::detail
