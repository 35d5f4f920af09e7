// Steps, evaluations and skipped batches, from recorded sequences of facts.
#include <gtest/gtest.h>

#include "loop/replay.hpp"

namespace stepwatch::detail {
namespace {

constexpr Forward evaluating{.model = 1, .with_gradients = false, .in_training_mode = false};

TEST(LoopSteps, AGansStepHasBothUpdatesAndALossForEach) {
  Replay loop({1, 2});
  for (int step = 0; step < 3; ++step) {
    loop.fetch(8);
    loop.passes(1);
    loop.forward({.model = 2});
    loop.forward();
    loop.backward({.loss = Value(2), .call_site = 2});
    loop.update(1);
    loop.forward();
    loop.backward({.loss = Value(7), .call_site = 3});
    loop.update(2);
  }
  EXPECT_EQ(loop.column("loss_1"), Numbers(3, 3));
  EXPECT_EQ(loop.column("loss_2"), Numbers(3, 7));
  EXPECT_EQ(loop.column("samples"), Numbers(3, 8));
}

TEST(LoopSteps, AnOccasionalUpdateIsInTheStepOfItsTurn) {
  for (int variant = 0; variant < 6; ++variant) {
    const bool has_loader = variant % 2 == 0;
    const int first = variant / 2 == 1 ? 2 : 0;
    const bool comes_first = variant / 2 == 2;
    Replay loop({1, 2});
    Numbers wanted;
    for (int turn = 0; turn < 30; ++turn) {
      const auto train = [&](Identity own) {
        loop.forward({.model = own, .line = own, .call_site = own});
        loop.backward({.loss = Value(turn), .call_site = own});
        loop.update(own);
      };
      wanted.push_back(turn % 3 == first ? turn : -1);
      if (has_loader) loop.fetch(8);
      if (comes_first && wanted.back() >= 0) train(2);
      train(1);
      if (!comes_first && wanted.back() >= 0) train(2);
    }
    loop.tracker.finish();
    EXPECT_EQ(loop.column(comes_first ? "loss_1" : "loss_2"), wanted) << variant;
  }
}

TEST(LoopSteps, ALazyRegularisersUpdateIsNoStepAndGivesNoLoss) {
  Replay loop({1, 2});
  for (int turn = 0; turn < 9; ++turn) {
    loop.fetch(8);
    for (const Identity own : {1, 2}) {
      for (Identity extra = 0; extra <= (turn % (2 * own) == 0 ? 1 : 0); ++extra) {
        loop.forward({.model = own});
        loop.backward({.loss = Value(own + 100 * extra), .call_site = own + 2 * extra});
        loop.update(own);
      }
    }
  }
  loop.tracker.finish();
  EXPECT_EQ(loop.column("loss_1"), Numbers(9, 1));
  EXPECT_EQ(loop.column("loss_2"), Numbers(9, 2));
  EXPECT_EQ(loop.column("samples"), Numbers(9, 8));
}

TEST(LoopSteps, AnOptimizerThatNeverUpdatesChangesNoStep) {
  Replay loop({1, 2});
  loop.plain_steps(1, 5);
  loop.script_logs("accuracy", 0.5);
  loop.plain_steps(2, 6);
  loop.tracker.finish();
  EXPECT_EQ(loop.column("loss"), (Numbers{5, 6, 6}));
  EXPECT_EQ(std::get<1>(loop.logged.at(0)), 1);
}

TEST(LoopSteps, AnOptimizerInsideAnotherIsNotWaitedFor) {
  Replay loop({1, 2, 3});
  loop.passes(5);
  loop.tracker.begin_update({.optimizer = 3});
  loop.update(1);
  loop.update(2);
  loop.tracker.end_update();
  EXPECT_EQ(loop.column("loss"), Numbers{5});
  EXPECT_EQ(loop.times_begun("optimizer"), 1);
}

TEST(LoopSteps, UpdatesWhoseGradientsAreUnseenAreStillSteps) {
  Replay loop;
  for (int step = 0; step < 3; ++step) {
    loop.update(1, 1);
    loop.update(1, 2);
  }
  loop.tracker.finish();
  EXPECT_EQ(loop.rows.size(), 3);
}

TEST(LoopSteps, AClosuresFirstPassGivesTheLoss) {
  Replay loop;
  loop.tracker.begin_update({.optimizer = 1});
  for (const double loss : {4, 3, 2}) loop.passes(loss);
  loop.tracker.end_update();
  EXPECT_EQ(loop.column("loss"), Numbers{4});
  EXPECT_EQ(loop.column("samples"), Numbers{8});
}

TEST(LoopSteps, AnEvaluationLastsUntilTheModelTrainsOrIsSaved) {
  Replay loop;
  for (int epoch = 0; epoch < 2; ++epoch) {
    loop.plain_steps(5);
    EXPECT_FALSE(loop.open.contains("eval"));
    for (int i = 0; i < 3; ++i) loop.forward(evaluating);
    EXPECT_TRUE(loop.open.contains("eval"));
  }
  loop.tracker.begin("checkpoint");
  loop.tracker.end("checkpoint");
  EXPECT_TRUE(loop.open.empty());
  EXPECT_EQ(loop.times_begun("eval"), 2);
}

TEST(LoopSteps, AnEvaluationWithGradientsBeforeASaveIsNoSkip) {
  Replay loop;
  for (int epoch = 0; epoch < 3; ++epoch) {
    loop.plain_steps(5);
    for (int i = 0; i < 3; ++i) loop.forward({.model = 1, .in_training_mode = false});
    loop.tracker.begin("checkpoint");
    loop.tracker.end("checkpoint");
  }
  loop.tracker.finish();
  EXPECT_EQ(loop.times_begun("eval"), 3);
  EXPECT_TRUE(loop.logged.empty());
  EXPECT_TRUE(loop.told.empty());
}

TEST(LoopSteps, TheTrainingDataIsEvaluatedOnlyIfABatchOfItIsFetchedInEvalMode) {
  for (const int batches : {0, 1}) {
    Replay loop;
    for (int step = 0; step < 5; ++step) {
      loop.fetch(8);
      loop.plain_steps(1);
    }
    for (int fetch = 0; fetch <= batches; ++fetch) {
      loop.tracker.begin_fetch(
          {.dataset = 1, .models_in_eval_mode = true, .starts_pass = fetch == 0});
      loop.tracker.end_fetch();
    }
    EXPECT_EQ(loop.times_begun("eval"), batches);
  }
}

TEST(LoopSteps, InEveryStepOnlyALargeInputIsEvaluated) {
  for (const auto& [rows, evaluations] : {std::pair(200, 10), std::pair(1, 0)}) {
    Replay loop;
    for (int step = 0; step < 10; ++step) {
      loop.plain_steps(1);
      loop.forward({.model = 1, .with_gradients = false, .in_training_mode = false, .rows = rows});
    }
    EXPECT_EQ(loop.times_begun("eval"), evaluations);
  }
}

TEST(LoopSteps, ATeacherInEveryStepIsNoEvaluation) {
  Replay loop;
  for (int step = 0; step < 10; ++step) {
    loop.forward(
        {.model = 2, .is_trainable = false, .with_gradients = false, .in_training_mode = false});
    loop.plain_steps(1);
  }
  EXPECT_EQ(loop.times_begun("eval"), 0);
}

TEST(LoopSteps, ASkippedBatchIsInNoOtherFigure) {
  Replay loop;
  for (int batch = 1; batch <= 7; ++batch) {
    loop.fetch(batch);
    if (batch == 5 || batch == 6) {
      loop.forward();
      continue;
    }
    loop.passes(1, batch);
    loop.update();
  }
  EXPECT_EQ(loop.column("samples"), (Numbers{1, 2, 3, 4, 7}));
  EXPECT_EQ(loop.logged.back(), std::tuple("skipped_batches", 4, 2));
}

TEST(LoopSteps, CallsFromAnotherPlaceAndLongerSequencesAreNoSkips) {
  Replay loop;
  loop.plain_steps(5);
  for (int i = 0; i < 3; ++i) loop.forward({.model = 1, .line = 2, .call_site = 2});
  loop.plain_steps(5);
  for (const int length : {2, 2, 2, 2, 16}) {
    for (int i = 0; i < length; ++i) loop.forward({.model = 1, .line = 3, .call_site = 3});
    loop.backward({.loss = Value(1)});
    loop.update();
  }
  EXPECT_TRUE(loop.logged.empty());
}

TEST(LoopSteps, LayersThatTheScriptCallsItselfAreOnePhase) {
  Replay loop;
  for (Identity layer = 1; layer <= 100; ++layer) loop.forward({.model = layer});
  loop.backward({.loss = Value(1)});
  EXPECT_EQ(loop.times_begun("forward"), 5);
  EXPECT_TRUE(loop.open.empty());
}

TEST(LoopSteps, OnlyANewModelWithANewOptimizerBeginsAnotherTraining) {
  const auto begins = [](int steps, Identity model, bool has_new_optimizer) {
    Replay loop;
    loop.plain_steps(steps);
    if (has_new_optimizer) loop.tracker.optimizers().add_optimizer(2);
    loop.forward({.model = model});
    return loop.tracker.begins_other_training();
  };
  EXPECT_TRUE(begins(30, 2, true));
  EXPECT_FALSE(begins(30, 1, true));
  EXPECT_FALSE(begins(30, 2, false));
  EXPECT_FALSE(begins(5, 2, true));
}

TEST(LoopSteps, AnInnerLoopsNewWeightsNeverBeginAnotherTraining) {
  Replay loop;
  for (int task = 0; task < 10; ++task) {
    loop.tracker.optimizers().add_optimizer(1);
    loop.tracker.note_new_weights();
    loop.forward();
    EXPECT_FALSE(loop.tracker.begins_other_training()) << task;
    loop.plain_steps(5);
  }
}

TEST(LoopSteps, ATrainerGivesTheStepAndTheLossAndTheHooksTheRest) {
  Replay loop;
  loop.tracker.asked = {.steps = true, .loss = true};
  for (const std::int64_t step : {11, 12}) {
    loop.passes(100);
    loop.passes(100);
    loop.update();
    loop.tracker.step({.loss = 2.0, .step = step}, {});
  }
  EXPECT_EQ(loop.column("loss"), Numbers(2, 2));
  EXPECT_EQ(loop.column("samples"), Numbers(2, 16));
  EXPECT_EQ(loop.column("lr"), Numbers(2, 0.1));
  EXPECT_EQ(loop.times_begun("backward"), 4);
}

}  // namespace
}  // namespace stepwatch::detail
