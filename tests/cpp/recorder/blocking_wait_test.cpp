// Work that is timed by a thread that blocks on it, on a scripted clock.
#include "recorder/blocking_wait.hpp"

#include <gtest/gtest.h>

#include "helpers/rig.hpp"
#include "recorder/engine.hpp"

namespace stepwatch::test {

class GatedWork final : public detail::Awaitable {
 public:
  GatedWork() : Awaitable(false) {}

  void finish() {
    finished_ = true;
    finished_.notify_all();
  }
  Number value(std::size_t /*index*/) override { return 1.0; }

  Delay delay;
  std::atomic<bool> awaited = false;

 private:
  bool done() override { return finished_; }
  Delay wait() override {
    awaited = true;
    finished_.wait(false);
    return delay;
  }

  std::atomic<bool> finished_ = false;
};

class BlockingWait : public testing::Test {
 protected:
  using History = std::vector<std::pair<std::int64_t, double>>;

  std::shared_ptr<GatedWork> give(bool ends_step) {
    auto work = std::make_shared<GatedWork>();
    detail::Access::engine(run).time_by_waiting(work, ends_step);
    if (ends_step) {
      run.step({.loss = work});
    } else {
      run.add({.loss = work});
    }
    return work;
  }
  // The first of `all` ends last, so the rest are done by the time that its wait returns.
  void finish_after(double seconds, const std::vector<std::shared_ptr<GatedWork>>& all) {
    ASSERT_TRUE(eventually([&] { return all.front()->awaited.load(); }));
    rig.clock->advance(seconds);
    for (auto work = all.rbegin(); work != all.rend(); ++work) (*work)->finish();
    ASSERT_TRUE(eventually([&] { return all.back()->sighting().has_value(); }));
  }

  Rig rig;
  stepwatch::Run run{rig.with({.timeout_s = 1000})};
};

TEST_F(BlockingWait, AStepEndsWhenItsWaitReturnsHoweverLateItIsRead) {
  const auto first = give(true);
  const auto second = give(true);
  finish_after(1, {first});
  finish_after(3, {second});
  rig.clock->advance(100);
  run.close();
  EXPECT_EQ(run.history("step"), (History{{1, 1}, {2, 3}}));
}

TEST_F(BlockingWait, PartsOfOneStepThatEndTogetherDoNotBlurItsEnd) {
  const auto part = give(false);
  finish_after(2, {part, give(true)});
  run.close();
  EXPECT_EQ(run.history("step"), (History{{1, 2}}));
}

TEST_F(BlockingWait, StepsThatAreFoundDoneTogetherShareTheTimeEvenly) {
  finish_after(6, {give(true), give(true), give(true)});
  run.close();
  EXPECT_EQ(run.history("step"), (History{{1, 2}, {2, 2}, {3, 2}}));
}

TEST_F(BlockingWait, TheDelayOfAWaitIsTakenOffAndKeptAsItsUncertainty) {
  const auto work = give(true);
  work->delay = {.likely_ns = 250'000'000, .at_most_ns = 750'000'000};
  finish_after(2, {work});
  run.close();
  EXPECT_EQ(run.history("step"), (History{{1, 1.75}}));
  EXPECT_EQ(work->sighting()->surely_pending_ns, 1'250'000'000);
}

TEST_F(BlockingWait, AWaitThatWasHeldUpKeepsItsTimeAndLaterStepsShareTheRest) {
  const auto first = give(true);
  first->delay = {9'000'000'000, 9'000'000'000, 9'000'000'000};
  finish_after(10, {first, give(true), give(true)});
  run.close();
  EXPECT_EQ(run.history("step"), (History{{1, 1}, {2, 3}, {3, 3}}));
}

TEST_F(BlockingWait, WorkBehindAWaitThatNeverEndsIsPolledForAndCloseDoesNotWait) {
  const auto lost = give(true);
  ASSERT_TRUE(eventually([&] { return lost->awaited.load(); }));
  give(true)->finish();
  rig.clock->advance(2000);
  run.flush();
  give(true)->finish();
  run.close();
  EXPECT_EQ(run.last()->at("failed/global"), 1);
  EXPECT_EQ(run.last()->at("loss/global"), 1);
  lost->finish();
}

}  // namespace stepwatch::test
