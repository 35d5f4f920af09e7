// How fast `stepwatch report` is, and in how much memory.
//
//   report [RANKS STEPS]
//
// A step is a fetch and five values. Run it from the project's root. The size `1024 100000` needs
// 5 GB of disk, and so is not among the defaults.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "figures.hpp"
#include "helpers/simulated_run.hpp"
#include "helpers/temp_dir.hpp"

namespace {

using namespace stepwatch::bench;
using namespace stepwatch::detail;
using namespace stepwatch::test;

struct Usage {
  double wall_s = 0;
  double peak_mb = 0;
};

// Runs `work` in a child, so that its memory is its own.
Usage in_child(const std::function<void()>& work) {
  std::fflush(stdout);
  const double start_s = now_s();
  const pid_t child = ::fork();
  if (child == 0) {
    work();
    ::_exit(0);
  }
  int status = 1;
  rusage usage{};
  if (child < 0 || ::wait4(child, &status, 0, &usage) != child || status != 0) {
    throw std::runtime_error("the measured process failed");
  }
  return {now_s() - start_s, static_cast<double>(usage.ru_maxrss) * 1024 / 1e6};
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

Usage run_report(const TempDir& dir, int steps) {
  const char* program = "build/release/bin/stepwatch";
  const std::filesystem::path output = dir / "report.json";
  const Usage usage = in_child([&] {
    ::dup2(::creat(output.c_str(), 0600), STDOUT_FILENO);
    ::execl(program, program, "report", dir.path().c_str(), "--json", nullptr);
    ::_exit(1);
  });
  const std::string json = read_file(output);
  if (json.find(fmt::format("\"steps\":{},", steps)) == std::string::npos ||
      json.find("cost_s") == std::string::npos)
    throw std::runtime_error(std::string(program) + " missed the steps or the slow loader");
  return usage;
}

Usage measure(int ranks, int steps) {
  const int rounds = steps < 10'000'000 ? 15 : 3;
  const TempDir dir;
  in_child([&] { write_run(dir, ranks, steps); });
  ::sync();
  std::vector<double> times_s;
  Usage usage;
  for (int round = 0; round < rounds; ++round) {
    usage = run_report(dir, steps);
    times_s.push_back(usage.wall_s);
  }
  usage.wall_s = quantile(times_s, 0.5);
  fmt::print("{:>6} {:>9} {:>8.3f} {:>8.0f}\n", ranks, steps, usage.wall_s, usage.peak_mb);
  return usage;
}

}  // namespace

int main(int argc, char** argv) try {
  fmt::print(" ranks     steps   wall s       MB\n");
  if (argc == 3) {
    measure(std::stoi(argv[1]), std::stoi(argv[2]));
    return 0;
  }
  const Usage one = measure(1, 1'000'000);
  const Usage long_run = measure(1, 10'000'000);
  measure(16, 100'000);
  measure(1024, 10'000);
  Targets targets;
  targets.at_most("10 million steps: MB", long_run.peak_mb, 400);
  targets.at_most("10 million steps: time over that of one million", long_run.wall_s / one.wall_s,
                  12);
  return targets.exit_status();
} catch (const std::exception& error) {
  print_warning(error.what());
  return 1;
}
