// How fast `report` reads, and in how much memory.
//
//   report [RANKS STEPS]
//
// Each report is made three times, in a process of its own, whose CPU time and peak memory are
// measured. A step is a fetch and five values. The full size, `report 1024 100000`, needs 4 GB of
// disk and so is not among the defaults.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers/simulated_run.hpp"
#include "helpers/temp_dir.hpp"
#include "report/report_text.hpp"
#include "run_data/from_journals.hpp"

namespace {

using namespace stepwatch::detail;
using namespace stepwatch::test;

// Runs `work` in a child and returns what it used.
rusage in_child(const std::function<bool()>& work) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(work() ? 0 : 1);
  int status = 1;
  rusage usage{};
  if (child < 0 || ::wait4(child, &status, 0, &usage) != child || status != 0) {
    throw std::runtime_error("the measured process failed");
  }
  return usage;
}

// The last rank's loader is slow, so the whole diagnosis has work to do.
void write_run(const TempDir& dir, int ranks, int steps) {
  Dice dice(1);
  std::vector<double> times(steps);
  for (double& time_s : times) time_s = dice.uniform(0.095, 0.105);
  for (int number = 0; number < ranks; ++number) {
    ScriptedRank rank(dir.path(), {.rank = number, .job = {.world_size = ranks}});
    const std::uint32_t rate = rank.names.keys.intern("lr");
    for (const double time_s : times) {
      const double fetch_s = dice.uniform(0, 0.001) + (number == ranks - 1 ? 0.02 : 0);
      rank.phase("data", fetch_s);
      rank.step(time_s - fetch_s, {loss(static_cast<float>(2 + fetch_s)), tokens(4096),
                                   Item::of(key::bytes, std::int64_t{17'000}),
                                   Item::of(key::samples, std::int64_t{4}), Item::of(rate, 3e-4)});
      if (rank.steps() % 10 == 0) rank.heartbeat();
      if (rank.steps() % 100'000 == 0) rank.flush();
    }
    rank.close();
  }
}

void measure(int ranks, int steps) {
  const TempDir dir;
  in_child([&] {
    write_run(dir, ranks, steps);
    return true;
  });
  std::array<double, 3> rates{};
  long peak_kb = 0;
  for (double& rate : rates) {
    const rusage usage = in_child([&] {
      const Report report = make_report(from_journals(dir.path(), {}), {});
      return report.run.steps == steps && report.findings.size() == 1 &&
             !report_text(report, {}).empty();
    });
    const double cpu_s = static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
    rate = static_cast<double>(ranks) * steps / cpu_s / 1e6;
    peak_kb = std::max(peak_kb, usage.ru_maxrss);
  }
  std::ranges::sort(rates);
  fmt::print("{:>6} {:>9} {:>8.2f} {:>7.2f} {:>8.2f} {:>8}\n", ranks, steps, rates[0], rates[1],
             rates[2], peak_kb / 1024);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  fmt::print(
      "Targets: 5 million rank-steps a CPU second; under 500 MB at 1,024 x 100,000.\n"
      " ranks     steps  slowest  median  fastest  peak MB\n");
  std::fflush(stdout);
  if (argc == 3) {
    measure(std::stoi(argv[1]), std::stoi(argv[2]));
    return 0;
  }
  for (const auto& [ranks, steps] :
       {std::pair(1, 1'000'000), {16, 100'000}, {128, 100'000}, {1024, 1000}, {1024, 10'000}}) {
    measure(ranks, steps);
  }
} catch (const std::exception& error) {
  print_warning(error.what());
  return 1;
}
