// Where each second goes, for values that are ready and values that are not.
#include <gtest/gtest.h>

#include "helpers/rig.hpp"

namespace stepwatch::test {

using HistoryPoints = std::vector<std::pair<std::int64_t, double>>;

TEST(Time, ASlowFirstStepIsWarmupAndEntersNoRate) {
  Rig rig;
  stepwatch::Run run(rig.with({}, 1));
  rig.step(run, 60, {.loss = 11.0, .tokens = 100});
  rig.steps(run, 100, 1, {.loss = 1.0, .tokens = 100});
  run.close();
  const auto records = rig.records();
  ASSERT_EQ(records.size(), 11);
  EXPECT_EQ(records[0].at("warmup_s/global"), 60);
  EXPECT_EQ(records[0].at("loss/global"), 2);
  EXPECT_EQ(records[0].at("tokens/global"), 1000);
  EXPECT_FALSE(records[1].find("warmup_s/global"));
  for (const Record& record : records) {
    EXPECT_EQ(record.at("step_s/global"), 1);
    EXPECT_EQ(record.at("tokens_per_s/global"), 100);
  }
  EXPECT_EQ(records.back().at("tokens/total"), 10'100);
  EXPECT_EQ(records.back().at("train_s/total"), 100);
}

TEST(Time, AnIntervalOfWarmupAloneHasNoStepTime) {
  Rig rig;
  stepwatch::Run run(rig.with({.log_every = 2}, 2));
  rig.steps(run, 2, 5, {.tokens = 1});
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("warmup_s/global"), 10);
  EXPECT_FALSE(record.find("step_s/global"));
  EXPECT_FALSE(record.find("tokens_per_s/global"));
}

TEST(Time, DataTimesALazyRangeOncePerItemAndPassesItemsThrough) {
  Rig rig;
  stepwatch::Run run(rig.with());
  std::vector<int> sizes = {1, 2, 3};
  for (int& size : run.data(sizes)) size *= 2;
  const auto load = [&](int size) {
    rig.clock->advance(size);
    return std::make_unique<int>(size);
  };
  for (auto& batch : run.data(sizes | std::views::transform(load)))
    rig.step(run, 1, {.tokens = *batch});
  for ([[maybe_unused]] const int none : run.data(std::vector<int>())) FAIL();
  const Record record = rig.only_record(run);
  EXPECT_EQ(run.history("data"), (HistoryPoints{{1, 2}, {2, 4}, {3, 6}}));
  EXPECT_EQ(record.at("step_s/global"), 5);
  EXPECT_EQ(record.at("tokens/global"), 12);
}

TEST(Time, TotalsDoNotDependOnTheInterval) {
  for (const std::int64_t every : {1, 7, 10}) {
    Rig rig;
    stepwatch::Run run(rig.with({.log_every = every}));
    for (int step = 1; step <= 25; ++step) rig.step(run, step, {.tokens = step});
    run.close();
    double time = 0;
    for (const Record& record : rig.records())
      time += record.at("step_s/global") * record.at("steps");
    const Record last = rig.records().back();
    EXPECT_DOUBLE_EQ(time, 325);
    EXPECT_EQ(last.step, 25);
    EXPECT_EQ(last.at("tokens/total"), 325);
    EXPECT_EQ(last.at("train_s/total"), 325);
    EXPECT_EQ(last.at("step_s/global"), every == 1 ? 25 : every == 7 ? 23.5 : 23);
  }
}

TEST(Time, AnEvaluationPausesTrainingAndKeepsItsTokens) {
  Rig rig;
  stepwatch::Run run(rig.with());
  rig.steps(run, 5, 1, {.tokens = 1000});
  {
    auto eval = run.phase("eval");
    rig.spend(run, "data", 2);
    rig.clock->advance(3);
    eval.add({.loss = 1.0, .tokens = 7777});
  }
  rig.steps(run, 5, 1, {.tokens = 1000});
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("tokens_per_s/global"), 1000);
  EXPECT_NEAR(record.at("tokens_per_s/overall"), 666.667, 1e-3);
  EXPECT_EQ(record.at("tokens/total"), 10'000);
  EXPECT_EQ(record.at("phase_s/eval/global"), 5);
  EXPECT_FALSE(record.find("data_wait_s/global"));
}

TEST(Time, ARateIsWorkOverTimeNotAMeanOfRates) {
  Rig rig;
  stepwatch::Run run(rig.with());
  rig.steps(run, 9, 1, {.samples = 1});
  rig.step(run, 11, {.samples = 1});
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("samples_per_s/global"), 0.5);
  EXPECT_EQ(record.at("step_s/worst"), 11);
}

TEST(Time, AStepsFetchesAddUp) {
  Rig rig;
  stepwatch::Run run(rig.with());
  for (int step = 0; step < 2; ++step) {
    for (int batch = 0; batch < 4; ++batch) {
      rig.spend(run, "data", 0.1);
      run.add({.tokens = 1});
    }
    run.step();
  }
  EXPECT_DOUBLE_EQ(rig.only_record(run).at("data_wait_s/global"), 0.4);
  EXPECT_EQ(run.history("data"), (HistoryPoints{{1, 0.4}, {2, 0.4}}));
}

TEST(Time, NestedPausesEachKeepTheirOwnTime) {
  Rig rig;
  stepwatch::Run run(rig.with());
  {
    const auto forward = run.phase("forward");
    rig.clock->advance(1);
    const auto eval = run.phase("eval");
    rig.clock->advance(2);
    rig.spend(run, "checkpoint", 4);
    rig.spend(run, "forward", 8);
  }
  rig.step(run, 16);
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("step_s/global"), 17);
  EXPECT_EQ(record.at("phase_s/forward/global"), 1);
  EXPECT_EQ(record.at("phase_s/eval/global"), 10);
  EXPECT_EQ(record.at("phase_s/checkpoint/global"), 4);
  EXPECT_EQ(run.history("eval"), (HistoryPoints{{0, 10}}));
  EXPECT_EQ(run.history("forward"), (HistoryPoints{{1, 1}}));
}

TEST(Time, FineStepTimesAreRecordsOfTheirOwn) {
  Rig rig;
  stepwatch::Run run(rig.with({.step_time_every = 2}, 1));
  for (const double seconds : {50, 1, 2, 4}) rig.step(run, seconds);
  run.close();
  const auto fine = rig.records(Record::Kind::step_time);
  ASSERT_EQ(fine.size(), 2);
  EXPECT_EQ(fine[0].at("step_s/fine"), 1);
  EXPECT_EQ(fine[1].at("step_s/fine"), 3);
}

TEST(Time, HistoryKeepsTheLatestTenThousand) {
  Rig rig;
  stepwatch::Run run(rig.with({.log_every = 100'000}));
  rig.steps(run, 10'005, 1);
  run.flush();
  const HistoryPoints history = run.history("step");
  EXPECT_EQ(history.size(), 10'000);
  EXPECT_EQ(history.front().first, 6);
}

TEST(Async, AStepTakesTheDevicesTimeWhileTheHostRunsAhead) {
  Rig rig;
  stepwatch::Run run(rig.with());
  for (int step = 0; step < 10; ++step)
    run.step({.loss = rig.launch(0.1, 2.0)}), rig.clock->advance(0.001);
  EXPECT_DOUBLE_EQ(rig.now_s(), 0.01);
  EXPECT_FALSE(run.last());
  rig.wait_for_device();
  const Record record = rig.only_record(run);
  EXPECT_DOUBLE_EQ(record.at("step_s/global"), 0.1);
  EXPECT_DOUBLE_EQ(record.at("step_s/worst"), 0.1);
  EXPECT_EQ(record.at("loss/global"), 2);
}

Record with_fetches_of(double fetch_s) {
  Rig rig;
  stepwatch::Run run(rig.with({}, 1));
  for (int step = 0; step < 10; ++step) {
    rig.spend(run, "data", fetch_s);
    run.step({.wait = rig.launch(0.1)});
  }
  rig.wait_for_device();
  return rig.only_record(run);
}

TEST(Async, AFetchThatTheDeviceHidesIsNoStall) {
  const Record record = with_fetches_of(0.03);
  EXPECT_DOUBLE_EQ(record.at("step_s/global"), 0.1);
  EXPECT_DOUBLE_EQ(record.at("data_wait_s/global"), 0.03);
  EXPECT_EQ(record.at("data_stall_s/global"), 0);
}

TEST(Async, OnlyTheUnhiddenPartOfAFetchIsAStall) {
  const Record record = with_fetches_of(0.13);
  EXPECT_DOUBLE_EQ(record.at("step_s/global"), 0.13);
  EXPECT_DOUBLE_EQ(record.at("data_wait_s/global"), 0.13);
  EXPECT_DOUBLE_EQ(record.at("data_stall_s/global"), 0.03);
}

TEST(Async, QueuedEvaluationBatchesBelongToTheEvaluation) {
  Rig rig;
  stepwatch::Run run(rig.with());
  for (int step = 0; step < 3; ++step) run.step({.loss = rig.launch(1)});
  auto eval = run.phase("eval");
  for (int batch = 0; batch < 10; ++batch) eval.add({.loss = rig.launch(0.5, 3.0), .tokens = 10});
  eval.end();
  for (int step = 0; step < 3; ++step) run.step({.loss = rig.launch(1)});
  rig.wait_for_device();
  EXPECT_EQ(eval.result()->at("eval/tokens_per_s/global"), 20);
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("step_s/worst"), 1);
  EXPECT_EQ(record.at("step_s/global"), 1);
  EXPECT_EQ(record.at("phase_s/eval/global"), 5);
}

TEST(Async, AFenceShowsWorkThatNoValueTellsOf) {
  Rig rig;
  stepwatch::Run run(rig.with({.fence = [&] { return rig.launch(0); }}));
  {
    const auto forward = run.phase("forward");
    rig.launch(0.25);
  }
  rig.spend(run, "data", 0.1);
  rig.launch(0.5);
  run.step({.tokens = 1});
  {
    const auto checkpoint = run.phase("checkpoint");
    rig.launch(2);
  }
  rig.launch(0.75);
  run.step({.tokens = 1});
  rig.wait_for_device();
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("step_s/worst"), 0.75);
  EXPECT_EQ(record.at("step_s/global"), 0.75);
  EXPECT_EQ(record.at("data_stall_s/global"), 0);
  EXPECT_EQ(record.at("phase_s/forward/global"), 0.25);
  EXPECT_EQ(record.at("phase_s/checkpoint/global"), 2);
}

TEST(Async, ASharedFutureGivesItsValueOrIsCountedAsFailed) {
  Rig rig;
  stepwatch::Run run(rig.with());
  std::array<std::promise<double>, 3> promises;
  for (auto& promise : promises) run.step({.loss = promise.get_future().share(), .tokens = 10});
  promises[2].set_value(4);
  promises[0].set_exception(std::make_exception_ptr(std::runtime_error("out of memory")));
  promises[1].set_exception(std::make_exception_ptr(std::runtime_error("again")));
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("loss/global"), 4);
  EXPECT_EQ(record.at("failed/global"), 2);
  EXPECT_EQ(record.at("tokens/global"), 30);
  EXPECT_EQ(rig.seen->warned("out of memory"), 1);
  EXPECT_EQ(rig.seen->warned(), 1);
}

TEST(Async, ABadCountThatArrivesLateIsCountedAndFalsifiesNothing) {
  for (const double count : {-1.0, 2.5, 1e30, std::nan("")}) {
    Rig rig;
    stepwatch::Run run(rig.with());
    rig.step(run, 1, {.loss = 9.0, .tokens = rig.launch(0, count)});
    rig.step(run, 1, {.loss = 2.0, .tokens = rig.launch(0, 10.0)});
    const Record record = rig.only_record(run);
    EXPECT_EQ(record.at("failed/global"), 1);
    EXPECT_EQ(record.at("loss/global"), 2);
    EXPECT_FALSE(record.find("tokens_per_s/global"));
    EXPECT_FALSE(record.find("tokens/total"));
    EXPECT_EQ(rig.seen->warned("step 1"), 1);
  }
}

TEST(Async, AValueThatIsNeverReadyDoesNotHoldUpClose) {
  Rig rig;
  stepwatch::Run run(rig.with({.timeout_s = 0.3}));
  rig.step(run, 1, {.loss = 2.0, .tokens = 5});
  rig.step(run, 1, {.loss = rig.launch(1e6), .tokens = 5});
  run.close();
  ASSERT_TRUE(eventually([&] { return !rig.records().empty(); }));
  const Record record = rig.records().front();
  EXPECT_EQ(record.at("steps"), 2);
  EXPECT_EQ(record.at("failed/global"), 1);
  EXPECT_EQ(record.at("step_s/global"), 1);
  EXPECT_FALSE(record.find("tokens_per_s/global"));
}

TEST(Async, ALongBacklogDiscardsNothing) {
  Rig rig;
  stepwatch::Run run(rig.with({.hang_after_s = {}, .timeout_s = 20}));
  for (int step = 0; step < 5; ++step) run.step({.loss = rig.launch(100, 1.0)});
  for (std::size_t done = 1; done <= 5; ++done) {
    rig.clock->advance(100);
    ASSERT_TRUE(eventually([&] { return run.history("step").size() == done; }));
  }
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.at("step_s/global"), 100);
  EXPECT_FALSE(record.find("failed/global"));
}

TEST(Async, AValueThatLaterOnesHaveOvertakenIsGivenUpOn) {
  Rig rig;
  stepwatch::Run run(rig.with({.log_every = 3}));
  run.step({.loss = std::make_shared<ScriptedWork>(rig.clock, 1e6, 9.0)});
  for (int step = 0; step < 2; ++step) run.step({.loss = rig.launch(1, 2.0)});
  rig.clock->advance(31);
  ASSERT_TRUE(eventually([&] { return run.last().has_value(); }));
  EXPECT_EQ(run.last()->at("loss/global"), 2);
  EXPECT_EQ(run.last()->at("failed/global"), 1);
}

TEST(Async, ValuesThatAreNeverReadyAreLetGoOf) {
  Rig rig;
  stepwatch::Run run(rig.with({.log_every = 1'000'000, .timeout_s = 0.3}));
  const std::weak_ptr<Pending> first = [&] {
    const auto never = rig.launch(1e6);
    run.step({.loss = never});
    return never;
  }();
  for (int step = 0; step < 17'000; ++step) run.step({.loss = rig.launch(1)});
  EXPECT_TRUE(eventually([&] { return first.expired(); }));
}

}  // namespace stepwatch::test
