// How fast `stepwatch report` is beside the last release, and in how much memory.
//
//   report [RANKS STEPS]
//
// The two programs take turns, each on journals of its own version. A step is a fetch and five
// values. Run it from the project's root, after `make build-released`. The size `1024 100000` needs
// 9 GB of disk, and so is not among the defaults.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "figures.hpp"
#include "helpers/simulated_run.hpp"
#include "helpers/temp_dir.hpp"
#include "helpers/version_1.hpp"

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

Usage run_report(const char* program, const TempDir& dir, int steps) {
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

struct Measured {
  double speed_up = 0;
  Usage now;
};

Measured measure(int ranks, int steps) {
  const int rounds = steps < 10'000'000 ? 15 : 3;
  const TempDir dir;
  const TempDir old_dir;
  in_child([&] {
    write_run(dir, ranks, steps);
    for (const auto& path : journal_paths(dir.path()))
      write_file(old_dir / "journal" / path.filename(), as_version_1(read_file(path)));
  });
  ::sync();
  std::vector<double> old_s;
  std::vector<double> new_s;
  std::vector<double> ratios;
  Usage old;
  Usage now;
  for (int round = 0; round < rounds; ++round) {
    old = run_report("build/released/build/bin/stepwatch", old_dir, steps);
    now = run_report("build/release/bin/stepwatch", dir, steps);
    ratios.push_back(old_s.emplace_back(old.wall_s) / new_s.emplace_back(now.wall_s));
  }
  now.wall_s = quantile(new_s, 0.5);
  fmt::print("{:>6} {:>9} {:>8.3f} {:>8.0f} {:>10.3f} {:>8.0f} {:>8.2f} ({:.2f} to {:.2f})\n",
             ranks, steps, now.wall_s, now.peak_mb, quantile(old_s, 0.5), old.peak_mb,
             quantile(ratios, 0.5), quantile(ratios, 0), quantile(ratios, 1));
  return {quantile(ratios, 0.5), now};
}

}  // namespace

int main(int argc, char** argv) try {
  fmt::print(" ranks     steps   wall s       MB  released s       MB  speed-up\n");
  if (argc == 3) {
    measure(std::stoi(argv[1]), std::stoi(argv[2]));
    return 0;
  }
  const Measured one = measure(1, 1'000'000);
  const Measured long_run = measure(1, 10'000'000);
  measure(16, 100'000);
  const Measured many = measure(1024, 10'000);
  Targets targets;
  targets.at_most("one rank: time over the last release's", 1 / one.speed_up, 0.5);
  targets.at_most("1,024 ranks: time over the last release's", 1 / many.speed_up, 0.5);
  targets.at_most("10 million steps: MB", long_run.now.peak_mb, 400);
  targets.at_most("10 million steps: time over that of one million",
                  long_run.now.wall_s / one.now.wall_s, 12);
  return targets.exit_status();
} catch (const std::exception& error) {
  print_warning(error.what());
  return 1;
}
