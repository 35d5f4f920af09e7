#include "compare/comparison.hpp"

#include <gtest/gtest.h>

#include "helpers/reading.hpp"
#include "helpers/simulated_run.hpp"

namespace stepwatch::test {
namespace {

using detail::compare;
using detail::RunData;
using Verdict = detail::Comparison::Verdict;

RunData table_with(int steps, const auto& time_of, float tokens = 0) {
  RunData table;
  for (int step = 1; step <= steps; ++step) {
    table.by_step.rows.push_back({.step = step, .time_s = time_of(step), .batch = tokens});
  }
  return table;
}

RunData steady(int steps, double time_s, float tokens = 0) {
  return table_with(steps, [=](int /*step*/) { return time_s; }, tokens);
}

TEST(Comparison, ARegressionIsMoreThanTheThreshold) {
  const RunData base = steady(100, 1);
  EXPECT_EQ(compare(base, steady(100, 1.04), 0.03).verdict, Verdict::regression);
  EXPECT_EQ(compare(base, steady(100, 1.03), 0.03).verdict, Verdict::same);
  EXPECT_EQ(compare(base, steady(100, 1.04), 0.05).verdict, Verdict::same);
  EXPECT_EQ(compare(base, steady(100, 0.9), 0.03).verdict, Verdict::improvement);
  EXPECT_NEAR(compare(base, steady(100, 1.04), 0.03).step_s->change, 0.04, 1e-12);
}

TEST(Comparison, TooFewStepsGiveNoFigure) {
  for (const int steps : {0, 1, 19}) {
    const auto result = compare(steady(100, 1), steady(steps, 2), 0.03);
    EXPECT_EQ(result.verdict, Verdict::too_few_steps);
    EXPECT_FALSE(result.step_s);
  }
  EXPECT_EQ(compare(steady(100, 1), steady(20, 2), 0.03).verdict, Verdict::regression);
}

TEST(Comparison, OneStallIsInconclusive) {
  const RunData stalled = table_with(200, [](int step) { return step == 90 ? 21.0 : 1.0; });
  EXPECT_EQ(compare(steady(200, 1), stalled, 0.03).verdict, Verdict::inconclusive);
}

TEST(Comparison, ASlowdownThatBeginsInMidRunIsARegression) {
  for (const int from : {100, 145}) {
    const RunData slowed =
        table_with(200, [=](int step) { return (step > from ? 3 : 1) + 0.01 * (step % 3); });
    EXPECT_EQ(compare(steady(200, 1), slowed, 0.03).verdict, Verdict::regression) << from;
    EXPECT_EQ(compare(slowed, slowed, 0.03).verdict, Verdict::same) << from;
  }
}

TEST(Comparison, ARampThatBothRunsShareCancelsOut) {
  const auto ramp = [](int steps, double factor) {
    return table_with(steps, [=](int step) { return factor * (1 + step / 100.0); });
  };
  EXPECT_EQ(compare(ramp(300, 1), ramp(600, 1), 0.03).verdict, Verdict::same);
  EXPECT_EQ(compare(ramp(300, 1), ramp(300, 1.05), 0.03).verdict, Verdict::regression);
}

TEST(Comparison, ALargerBatchIsJudgedByTheToken) {
  const auto result = compare(steady(100, 1, 1000), steady(100, 1.6, 2000), 0.03);
  EXPECT_EQ(result.verdict, Verdict::improvement);
  EXPECT_NEAR(result.throughput->change, 0.25, 1e-9);
  EXPECT_EQ(compare(steady(100, 1, 1000), steady(100, 0.6, 500), 0.03).verdict,
            Verdict::regression);
}

TEST(Comparison, TheIntervalAllowsForCorrelatedSteps) {
  const Noise noise{.drift = 0.05, .correlation = 0.9};
  Dice dice(7);
  const auto run = [&] {
    double wander = 0.05 * dice.normal();
    return table_with(200, [&](int /*step*/) { return 1 + (wander = noise.wander(dice, wander)); });
  };
  int covered = 0;
  int alarms = 0;
  for (int pair = 0; pair < 400; ++pair) {
    const RunData base = run();
    const auto result = compare(base, run(), 0.03);
    covered += result.step_s->low < 0 && result.step_s->high > 0 ? 1 : 0;
    alarms += result.verdict == Verdict::regression ? 1 : 0;
  }
  EXPECT_GE(covered, 360);  // Taken as independent, the steps would give about 140.
  EXPECT_LE(alarms, 4);
}

TEST(Comparison, NamesThePhaseThatGrewAndNotTheWaitForIt) {
  const auto run = [](double fetch_s) {
    const TempDir dir;
    ScriptedJob job(dir.path(), {.world_size = 2}, false);
    for (int step = 0; step < 50; ++step) {
      job.ranks[0].phase("data", 0.01);
      job.ranks[1].phase("data", fetch_s);
      job.meet("sync");
      for (ScriptedRank& rank : job.ranks) rank.step(0.1);
    }
    job.close();
    return report_of(dir).run;
  };
  const auto result = compare(run(0.01), run(0.03), 0.03);
  EXPECT_EQ(result.phase, "data");
  EXPECT_NEAR(result.phase_change_s, 0.02, 1e-6);
}

}  // namespace
}  // namespace stepwatch::test
