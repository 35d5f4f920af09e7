#include "loop/call_sequence.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace stepwatch::detail {
namespace {

using Lines = std::vector<std::string>;

// Writes down what a sequence of calls comes to.
class CallSequenceTest : public testing::Test, private LoopOutput {
 protected:
  CallSequenceTest() { tracker.start(*this); }

  void train(Identity model, double loss, CallUpdate update = {}) {
    ASSERT_TRUE(calls.is_training(model, true));
    calls.before_gradient(model, false);
    calls.gradient({model, Value(loss), 1, Value(8)});
    calls.update(std::move(update));
  }
  void differentiate(double loss, bool has_same_weights, double divisor = 1) {
    ASSERT_TRUE(calls.is_training(1, false));
    calls.before_gradient(1, has_same_weights);
    calls.gradient({1, Value(loss), divisor, Value(8)});
    calls.returned_gradient({});
  }

  LoopTracker tracker;
  CallSequence calls{tracker};
  Lines lines;

 private:
  void begin(std::size_t /*phase*/, std::string_view name) override {
    lines.push_back(fmt::format("begin {}", open_ = name));
  }
  void end(std::size_t /*phase*/) override { lines.push_back("end " + open_); }
  void add(std::optional<std::size_t>, const Values&, std::span<const Extra>) override {
    lines.emplace_back("add");
  }
  void step(const Values& values, std::span<const Extra> more) override {
    std::string line = fmt::format("{} of {}", values.steps, *Amount(values.samples).number());
    if (const auto loss = Amount(values.loss).number()) line += fmt::format(" loss={}", *loss);
    for (const auto& [name, value] : more)
      line += fmt::format(" {}={}", name, *Amount(value).number());
    lines.push_back(line);
  }
  void log(std::span<const Extra>, std::int64_t) override {}
  std::int64_t steps() const override { return 0; }
  void tell(std::string_view, const std::string& message) override { lines.push_back(message); }
  void introduce(const Introduction&) override {}

  std::string open_;
};

TEST_F(CallSequenceTest, ACallThatUpdatesIsAStepOrAsManyAsItScansOver) {
  train(1, 3);
  train(1, 2, {.steps = 4, .learning_rate = Value(0.5)});
  EXPECT_EQ(lines, (Lines{"1 of 8 loss=3", "4 of 8 loss=2 lr=0.5"}));
}

TEST_F(CallSequenceTest, ACallWhoseWeightsAreNotHandedOnIsNoStep) {
  using enum DiscardedUpdates::Weights;
  const auto call = [&](Identity site, DiscardedUpdates::Weights weights, double loss) {
    if (calls.trials().has_trial()) calls.end_trial(calls.trials().is_kept({1, site}, weights));
    calls.before_gradient(1, false, site);
    calls.gradient({1, Value(loss), 1, Value(8)});
    calls.trials().needs_trial(site) ? calls.try_update({1, site}, {}) : calls.update({});
  };
  call(1, other, 9);  // A warm-up.
  call(2, earlier, 1);
  call(2, returned, 2);
  call(3, returned, 9);  // A validation of two batches.
  call(3, earlier, 9);
  call(2, earlier, 3);
  call(3, returned, 4);  // That line trains after all.
  call(3, returned, 5);
  calls.finish();
  EXPECT_EQ(lines,
            (Lines{"1 of 8 loss=1", "1 of 8 loss=2", "begin eval", "end eval", "1 of 8 loss=3",
                   "begin eval", "end eval", "1 of 8 loss=4", "1 of 8 loss=5"}));
}

TEST_F(CallSequenceTest, OtherWeightsAfterManyStepsMayBeginAnotherTraining) {
  for (int step = 0; step < 25; ++step) {
    EXPECT_FALSE(calls.may_begin_other_training(1, step != 2));
    train(1, 3);
  }
  EXPECT_TRUE(calls.may_begin_other_training(2, false));
  EXPECT_TRUE(calls.may_begin_other_training(1, false));
  EXPECT_FALSE(calls.may_begin_other_training(1, false));  // This loop replaces them in each step.
}

TEST_F(CallSequenceTest, AnOptimizersPeriodGoesOnAfterAResume) {
  calls.set_calls_done(5);
  for (const double loss : {1, 2, 4, 6, 9}) train(1, loss, {.period = 3});
  calls.finish();
  EXPECT_EQ(lines, (Lines{"1 of 8 loss=1", "1 of 24 loss=4"}));
}

TEST_F(CallSequenceTest, ACallThatOnlyAccumulatesIsAPartOfTheNextUpdate) {
  for (const double loss : {1, 2, 4, 6, 9})
    train(1, loss, {.only_accumulates = loss != 1 && loss != 6});
  calls.finish();
  EXPECT_EQ(lines, (Lines{"1 of 8 loss=1", "1 of 24 loss=4"}));
}

TEST_F(CallSequenceTest, GradientsOfTheSameWeightsAreOneStep) {
  for (const double loss : {2, 6}) {
    differentiate(loss, false);
    differentiate(loss + 2, true);
  }
  differentiate(9, false);  // Too few for an update.
  calls.finish();
  EXPECT_EQ(lines, (Lines{"1 of 16 loss=3", "1 of 16 loss=7"}));
}

TEST_F(CallSequenceTest, ADivisionByTheMicroBatchesIsUndone) {
  differentiate(1, false, 2);
  differentiate(2, true, 2);
  calls.update({});
  EXPECT_EQ(lines, (Lines{"1 of 16 loss=3"}));
}

TEST_F(CallSequenceTest, LoneGradientsSoonEndTheirStepsAtOnce) {
  differentiate(5, false);
  EXPECT_TRUE(lines.empty());
  differentiate(4, false);
  differentiate(3, false);
  EXPECT_EQ(lines, (Lines{"1 of 8 loss=5", "1 of 8 loss=4", "1 of 8 loss=3"}));
}

TEST_F(CallSequenceTest, AGradientThatComesLateAndIsOnlyReturnedIsNotTrainings) {
  train(1, 3);
  EXPECT_FALSE(calls.is_training(2, false));
}

TEST_F(CallSequenceTest, AGansStepHasTheTwoLossesOfOneTurn) {
  for (const double turn : {1, 2, 3}) {
    train(1, turn);
    train(2, -turn);
  }
  calls.finish();
  EXPECT_EQ(lines,
            (Lines{"1 of 8 loss=1", "1 of 8 loss_1=2 loss_2=-2", "1 of 8 loss_1=3 loss_2=-3"}));
}

TEST_F(CallSequenceTest, TheModelThatIsUpdatedMostEndsTheSteps) {
  for (const double turn : {1, 2, 3, 4, 5}) {
    train(1, turn);
    if (turn == 1 || turn == 4) train(2, -turn);
  }
  calls.finish();
  EXPECT_EQ(lines, (Lines{"1 of 8 loss=1", "1 of 8 loss_1=2", "1 of 8 loss_1=3",
                          "1 of 8 loss_1=4 loss_2=-4", "1 of 8 loss_1=5"}));
}

TEST_F(CallSequenceTest, AModelThatTakesOverHasTheLoss) {
  for (const Identity model : {1, 1, 2, 2, 2}) train(model, static_cast<double>(model));
  EXPECT_EQ(lines, (Lines{"1 of 8 loss=1", "1 of 8 loss=1", "1 of 8 loss=2", "1 of 8 loss=2",
                          "1 of 8 loss=2"}));
}

TEST_F(CallSequenceTest, OnlyARareUseOfTheWeightsIsAnEvaluation) {
  calls.add_weights(7);
  OtherFunction policy{.applies_model = true, .reads = {7}};
  OtherFunction rare = policy;
  OtherFunction habit = policy;
  OtherFunction norm{.reads = {7}};
  OtherFunction accuracy_of_logits{.is_named_evaluation = true, .reads = {9}};
  OtherFunction named{.is_named_evaluation = true, .reads = {7}};
  std::string found;
  for (int step = 1; step <= 8; ++step) {
    EXPECT_FALSE(calls.is_evaluation(policy));
    train(1, 1);
    EXPECT_FALSE(calls.is_evaluation(accuracy_of_logits));
    EXPECT_TRUE(calls.is_evaluation(named));
    if (step > 3) found += calls.is_evaluation(habit) ? 'y' : 'n';
    if (step % 2 != 0) continue;
    EXPECT_TRUE(calls.is_evaluation(rare));
    EXPECT_FALSE(calls.is_evaluation(norm));
  }
  EXPECT_EQ(found, "yynnn");
}

TEST_F(CallSequenceTest, AnEvaluationLastsUntilTheNextGradient) {
  calls.set_evaluating(true);
  calls.set_evaluating(true);
  train(1, 3);
  EXPECT_EQ(lines, (Lines{"begin eval", "end eval", "1 of 8 loss=3"}));
}

}  // namespace
}  // namespace stepwatch::detail
