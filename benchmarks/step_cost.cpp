// What a step costs from C++: time on the training thread, memory, idle CPU and journal bytes.
// A step is a data fetch and five values, with three clock reads.
#include <benchmark/benchmark.h>

#include <ctime>
#include <thread>

#include "figures.hpp"
#include "helpers/temp_dir.hpp"
#include "stepwatch/stepwatch.hpp"

namespace {

using namespace stepwatch::bench;

// Steps come in bursts that fit the queue, so that none is dropped.
constexpr int burst_steps = 20'000;

void one_step(stepwatch::Run& run, int step) {
  run.phase("data").end();
  const double loss = 2 + 1.0 / (step + 3);
  run.step({.loss = loss,
            .tokens = 4096,
            .bytes = 17'000,
            .extras = {{"lr", loss * 1e-4}, {"grad_norm", loss / 3}}});
}

void three_clock_reads(int /*step*/) {
  for (int read = 0; read < 3; ++read) benchmark::DoNotOptimize(std::chrono::steady_clock::now());
}

// Adds the nanoseconds of each call, timed `together` at a time.
void time_burst(std::vector<double>& samples, int together, const auto& call) {
  for (int first = 0; first < burst_steps; first += together) {
    const double start = now_s();
    for (int step = first; step < first + together; ++step) call(step);
    samples.push_back((now_s() - start) * 1e9 / together);
  }
}

void measure_time(Targets& targets) {
  const stepwatch::test::TempDir dir;
  stepwatch::Run run({.dir = dir.path(), .sinks = {"jsonl", "tensorboard"}});
  std::vector<double> steps;
  std::vector<double> clocks;
  std::vector<double> single_steps;
  std::vector<double> nothing;
  for (int burst = 0; burst < 25; ++burst) {
    time_burst(clocks, 100, three_clock_reads);
    time_burst(nothing, 1, [](int) {});
    for (const int together : {100, 1}) {
      time_burst(together > 1 ? steps : single_steps, together,
                 [&](int step) { one_step(run, step); });
      run.flush();
    }
  }
  const double timer = quantile(nothing, 0.5);
  fmt::print(
      "a step: {:.0f} ns; three clock reads: {:.0f} ns; timed singly, p50 {:.0f} ns and p99 {:.0f} "
      "ns\n",
      quantile(steps, 0.5), quantile(clocks, 0.5), quantile(single_steps, 0.5) - timer,
      quantile(single_steps, 0.99) - timer);
  targets.at_most("training thread's time over its own clock reads",
                  quantile(steps, 0.5) / quantile(clocks, 0.5), 2);
}

void measure_memory(Targets& targets) {
  constexpr int steps = 10'000'000;
  const stepwatch::test::TempDir dir;
  const auto megabytes = [] {
    return static_cast<double>(*stepwatch::detail::resident_bytes()) / 1e6;
  };
  const double before = megabytes();
  const auto dropped = std::make_shared<double>(0);
  const auto count_dropped = [dropped](const stepwatch::Record& record) {
    *dropped += stepwatch::to_double(record.find("dropped/global").value_or(0.0));
  };
  stepwatch::Run run({.dir = dir.path(), .sinks = {"jsonl", "tensorboard", count_dropped}});
  double at_a_million = 0;
  for (int step = 1; step <= steps; ++step) {
    one_step(run, step);
    if (step % 5'000 == 0) run.flush();
    if (step == 1'000'000) at_a_million = megabytes();
  }
  targets.at_most("MB added after 10 million steps", megabytes() - before, 16);
  targets.at_most("MB of growth from 1 to 10 million steps", megabytes() - at_a_million, 1);

  // Live findings have waited for the pace to drop, and now read all those steps once.
  constexpr int stretch_s = 10;
  const auto cpu_s_of_a_stretch = [&] {
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(std::chrono::seconds(stretch_s));
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  const double catching_up_s = cpu_s_of_a_stretch() + cpu_s_of_a_stretch();
  fmt::print("catching up: {:.2f} us of CPU a step, then {:.1f} MB added\n",
             1e6 * catching_up_s / steps, megabytes() - before);
  targets.at_most("% of a core while idle", 100 * cpu_s_of_a_stretch() / stretch_s, 0.1);
  run.close();
  const auto journal_bytes = std::filesystem::file_size(dir / "journal/rank_0.attempt_0.journal");
  targets.at_most("journal bytes a step", static_cast<double>(journal_bytes) / steps, 64);
  targets.at_most("steps and records dropped", *dropped, 0);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  Targets targets;
  measure_memory(targets);
  measure_time(targets);
  return targets.exit_status();
}
