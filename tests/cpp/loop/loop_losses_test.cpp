// A step's loss and counts, from recorded sequences of facts.
#include <gtest/gtest.h>

#include <random>

#include "loop/replay.hpp"

namespace stepwatch::detail {
namespace {

Scaling divided_by(double number, Identity tensor) {
  return {.divisors = {number}, .denominator = {{tensor, Value(number)}}};
}

TEST(LoopLosses, UnderAccumulationItIsTheMeanMicroBatchs) {
  using Scaled = std::pair<double, Scaling>;
  const std::vector<std::pair<double, std::function<Scaled(double, Identity)>>> cases = {
      {5, [](double mean, Identity) { return Scaled(mean, {}); }},
      {5, [](double mean, Identity i) { return Scaled(mean / 3, divided_by(3, i)); }},
      // By the tokens of the whole step, and by each micro-batch's own.
      {5, [](double mean, Identity) { return Scaled(mean / 3, divided_by(30, 7)); }},
      {5, [](double mean,
             Identity i) { return Scaled(mean, divided_by(7.0 + static_cast<double>(i), i)); }},
      {4.25,
       [](double mean, Identity i) {
         const double divisor = i == 1 ? 2 : 4;
         return Scaled(mean / divisor, {.divisors = {divisor}});
       }},
      // A plain number that is the step's samples, or each micro-batch's.
      {5, [](double mean, Identity i) { return Scaled(mean / 3, divided_by(24, i)); }},
      {5, [](double mean, Identity i) { return Scaled(mean, divided_by(8, i)); }},
      // Another constant may be a micro-batch's size or the step's, and compiled code shows
      // nothing.
      {-1, [](double mean, Identity i) { return Scaled(mean, divided_by(10, i)); }},
      {-1, [](double mean, Identity) { return Scaled(mean / 3, {.is_hidden = true}); }},
  };
  for (const auto& [wanted, scale] : cases) {
    Replay loop;
    Identity number = 0;
    for (const double mean : {2.0, 4.0, 9.0}) {
      const auto [loss, scaling] = scale(mean, ++number);
      loop.passes(loss, 8, scaling);
    }
    loop.update();
    loop.tracker.finish();
    EXPECT_NEAR(loop.column("loss").at(0), wanted, 1e-12);
    EXPECT_EQ(loop.column("samples"), Numbers{24});
    EXPECT_EQ(loop.told.contains("accumulation"), wanted < 0);
  }
}

TEST(LoopLosses, RandomLoopsGiveEachStepsMeanAndSamples) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int trial = 0; trial < 300; ++trial) {
    const int usual = 1 + static_cast<int>(random() % 4);
    const bool is_divided = usual > 1 && random() % 2 == 0;
    const bool has_loader = random() % 2 == 0;
    const bool moves_gradients = random() % 2 == 0;
    const Identity groups = 1 + random() % 3;
    Replay loop;
    Numbers losses;
    Numbers samples;
    for (int step = 0; step < 12; ++step) {
      const int count = step % 5 == 4 ? 1 + static_cast<int>(random() % usual) : usual;
      losses.push_back(0);
      samples.push_back(0);
      for (int i = 0; i < count; ++i) {
        const auto size = static_cast<std::int64_t>(1 + random() % 9);
        const auto mean = static_cast<double>(random() % 100);
        losses.back() += mean / count;
        samples.back() += static_cast<double>(size);
        if (has_loader) loop.fetch(size);
        loop.forward();
        const Value loss = is_divided ? mean / usual : mean;
        loop.backward({.loss = random() % 2 == 0
                                   ? loss
                                   : Value(std::make_shared<Later>(*Amount(loss).number())),
                       .counts = {.samples = Value(size)},
                       .scaling = is_divided ? divided_by(usual, 1 + i) : Scaling(),
                       .was_cleared = moves_gradients && i > 0});
      }
      for (Identity group = 1; group <= groups; ++group) loop.update(1, group);
    }
    ASSERT_EQ(loop.column("samples"), samples) << trial;
    for (std::size_t i = 0; i < losses.size(); ++i)
      ASSERT_NEAR(loop.column("loss")[i], losses[i], 1e-9) << trial;
    ASSERT_TRUE(loop.open.empty());
  }
}

TEST(LoopLosses, ANumberOnADeviceIsNotReadByTheTracker) {
  Replay loop;
  const auto loss = std::make_shared<Later>(3);
  for (int i = 0; i < 2; ++i) {
    loop.forward();
    loop.backward({.loss = Value(loss)});
  }
  loop.update();
  EXPECT_EQ(loss->reads, 0);
  EXPECT_EQ(loop.column("loss"), Numbers{3});
}

TEST(LoopLosses, ChunksAreSummedAndThePassThroughTheTrunkIsNotAdded) {
  const std::vector<std::pair<double, Backward>> last_passes = {
      {6, {.is_scalar = false, .call_site = 2}},
      {6,
       {.loss = Value(6),
        .scaling = Scaling{.is_hidden = true, .is_custom_function = true},
        .call_site = 2}},
      {-1, {.loss = Value(0.01), .call_site = 2}},  // A product with the gradients, or a term.
  };
  for (const auto& [wanted, last] : last_passes) {
    Replay loop;
    loop.forward();
    for (const double chunk : {1, 2, 3}) {
      loop.forward({.model = 2});
      loop.backward({.loss = Value(chunk), .counts = {.samples = Value(4)}});
    }
    loop.backward(last);
    loop.update();
    loop.tracker.finish();
    EXPECT_EQ(loop.column("loss"), Numbers{wanted});
    EXPECT_EQ(loop.column("samples"), Numbers{4});
  }
}

TEST(LoopLosses, ForwardPassesMadeAheadAreMicroBatches) {
  Replay loop;
  loop.forward();
  loop.forward();
  loop.backward({.loss = Value(2), .counts = {.samples = Value(4)}});
  loop.backward({.loss = Value(4)});
  loop.update();
  EXPECT_EQ(loop.column("loss"), Numbers{3});
  EXPECT_EQ(loop.column("samples"), Numbers{8});
}

TEST(LoopLosses, ALoadersBatchThatMakesSeveralUpdatesIsCountedOnce) {
  const auto samples_of = [](std::initializer_list<std::int64_t> rows, std::int64_t second_axis) {
    Replay loop;
    loop.fetch(64);
    for (const std::int64_t each : rows) {
      loop.forward();
      loop.backward({.counts = {.samples = Value(each), .second_axis = second_axis}});
      loop.update();
    }
    return loop.column("samples");
  };
  EXPECT_EQ(samples_of({32, 32}, 3), (Numbers{32, 32}));
  EXPECT_EQ(samples_of({24, 24, 16}, 3), (Numbers{64, 0, 0}));
  EXPECT_EQ(samples_of({32, 32, 32}, 64), (Numbers{64, 0, 0}));  // The first axis is time.
}

TEST(LoopLosses, TwoCallsAreOnTwoBatchesOnlyIfEachHasItsOwnLoader) {
  for (const auto& [dataset, samples] : {std::pair(1, 8.0), std::pair(2, 16.0)}) {
    Replay loop;
    loop.fetch(8);
    loop.fetch(8, dataset);
    loop.forward();
    loop.passes(1);
    loop.update();
    EXPECT_EQ(loop.column("samples"), Numbers{samples});
  }
}

TEST(LoopLosses, AnAttacksGradientsAreThrownAway) {
  Replay loop;
  loop.fetch(8);
  loop.passes(100);
  loop.passes(200);
  loop.forward();
  loop.backward({.loss = Value(2), .call_site = 2, .was_cleared = true});
  loop.update();
  EXPECT_EQ(loop.column("loss"), Numbers{2});
  EXPECT_EQ(loop.column("samples"), Numbers{8});
}

TEST(LoopLosses, AShareOfTheJobsMeanIsScaledUp) {
  const auto loss_with = [](double sum_over_ranks, std::vector<double> divisors) {
    Replay loop;
    loop.forward();
    loop.backward({.loss = Value(1.5),
                   .scaling = Scaling{.divisors = std::move(divisors),
                                      .denominator = {{1, Value(std::make_shared<Later>(64))}}},
                   .rank_sums = {{Value(std::make_shared<Later>(sum_over_ranks)), 4}}});
    loop.update();
    return loop.column("loss").at(0);
  };
  EXPECT_EQ(loss_with(64, {}), 6);
  EXPECT_EQ(loss_with(64, {0.25}), 1.5);  // The script has multiplied by the ranks.
  EXPECT_EQ(loss_with(256, {}), 1.5);     // It divides by its own tokens.
}

TEST(LoopLosses, ALossThatAScalerTookUnseenIsLeftOut) {
  Replay loop;
  for (const bool is_unscaled : {true, false}) {
    loop.forward();
    loop.backward({.loss = Value(2), .is_unscaled = is_unscaled});
    loop.tracker.begin_update({.optimizer = 1, .loss_scale = Value(1024.0)});
    loop.tracker.end_update();
  }
  EXPECT_EQ(loop.column("loss"), (Numbers{2, -1}));
}

std::string comparison(const std::function<double(int)>& logged,
                       std::string_view name = "train/loss") {
  Replay loop;
  for (int step = 0; step < 10; ++step) {
    for (int i = 0; i < 4; ++i) loop.passes(10 - step);
    loop.update();
    loop.script_logs(name, logged(step));
  }
  loop.tracker.finish();
  EXPECT_EQ(loop.column("loss").back(), 1);
  return loop.told["logged loss"];
}

TEST(LoopLosses, TheScriptsOwnLossIsCompared) {
  const auto starts_with = [](const std::string& text, const std::string& start) {
    return text.starts_with(start);
  };
  EXPECT_EQ(comparison([](int step) { return 10.2 - step; }), "");
  EXPECT_EQ(comparison([](int) { return 100; }, "val_loss"), "");
  EXPECT_PRED2(starts_with, comparison([](int step) { return (10 - step) / 4.0; }),
               "the script's 'train/loss' is 0.25 times the recorded loss, as if it were divided "
               "by the step's 4 micro-batches");
  EXPECT_PRED2(starts_with, comparison([](int step) { return 32 * (10 - step); }, "Loss"),
               "the script's 'Loss' is 32 times the recorded loss, as if it were summed over the "
               "step's 32 samples");
  EXPECT_PRED2(starts_with, comparison([](int step) { return std::pow(3, step); }),
               "the script's 'train/loss' does not follow");
}

TEST(LoopLosses, ALossThatIsLoggedBeforeItsUpdateIsComparedWithThatStep) {
  Replay loop;
  for (int step = 0; step < 10; ++step) {
    const double loss = step % 2 == 0 ? 1 : 50;
    loop.passes(loss);
    loop.script_logs("loss", loss);
    loop.update();
  }
  loop.tracker.finish();
  EXPECT_TRUE(loop.told.empty());
}

TEST(LoopLosses, TheScriptsOwnLossStandsInForOneThatIsLeftOut) {
  Replay loop;
  for (int step = 1; step <= 4; ++step) {
    loop.passes(1, 8, {.is_hidden = true});
    loop.passes(1, 8, {.is_hidden = true});
    loop.update();
    loop.script_logs("accuracy", 0.5);
    if (step != 3) loop.script_logs("loss", step);
  }
  EXPECT_EQ(loop.column("loss"), (Numbers{1, 2, -1, 4}));
  EXPECT_EQ(loop.logged.back(), std::tuple("value/loss", 4, 4));
}

}  // namespace
}  // namespace stepwatch::detail
