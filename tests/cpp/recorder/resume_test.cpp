// Saved states, attempts, and what reading back makes of them.
#include <gtest/gtest.h>

#include "helpers/rig.hpp"

namespace stepwatch::test {

// Steps whose values depend only on their number.
void train_to(const Rig& rig, Run& run, std::int64_t last) {
  while (run.steps() < last) {
    const std::int64_t step = run.steps() + 1;
    rig.step(
        run, 1,
        {.loss = 100.0 / static_cast<double>(step), .tokens = step, .extras = {{"acc", step % 7}}});
  }
}

// What a crash at this moment would leave.
void copy_as_crashed(Run& run, const std::filesystem::path& from, const std::filesystem::path& to) {
  run.flush();
  std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
}

TEST(Resume, TotalsGoOnAndRatesRestart) {
  Rig rig;
  stepwatch::Run first(rig.with());
  rig.step(first, 1, {.tokens = 1'000'000'000});
  const State state = first.state_dict();
  first.close();

  stepwatch::Run second(rig.with());
  second.load_state_dict(state);
  EXPECT_EQ(second.steps(), 1);
  rig.steps(second, 9, 1, {.tokens = 1000});
  second.close();
  const Record record = second.last().value();
  EXPECT_EQ(record.attempt, 1);
  EXPECT_EQ(record.at("tokens_per_s/global"), 1000);
  EXPECT_EQ(record.at("tokens/total"), 1'000'009'000);
  EXPECT_EQ(record.at("train_s/total"), 10);
  EXPECT_EQ(second.history("step").size(), 10);
  EXPECT_EQ(rig.seen->warned(), 0);
}

TEST(Resume, AfterACrashTheCurvesAreAnUninterruptedRuns) {
  Rig whole;
  stepwatch::Run reference(whole.with());
  train_to(whole, reference, 200);
  reference.close();
  const auto expected = load(whole.dir.path());

  for (const bool from_state : {true, false}) {
    Rig rig;
    stepwatch::Run first(rig.with({.dir = rig.dir / "first"}));
    train_to(rig, first, 105);
    const State state = first.state_dict();
    train_to(rig, first, 150);
    copy_as_crashed(first, rig.dir / "first", rig.dir / "run");

    stepwatch::Run second(rig.with({.dir = rig.dir / "run", .start_step = from_state ? 0 : 105}));
    if (from_state) second.load_state_dict(state);
    train_to(rig, second, 200);
    second.close();
    const auto curves = load(rig.dir / "run");
    for (const char* key :
         {"loss/global", "acc/global", "steps", "tokens/global", "tokens/total", "train_s/total"}) {
      ASSERT_EQ(curves.at(key).steps, expected.at(key).steps) << key;
      for (std::size_t i = 0; i < 20; ++i)
        EXPECT_DOUBLE_EQ(curves.at(key).values[i], expected.at(key).values[i]) << key;
    }
    EXPECT_EQ(second.history("step").size(), 200);
  }
}

TEST(Resume, AStateSavedBeforeTheFirstIntervalEndsCarriesBothAttempts) {
  Rig rig;
  State state;
  for (const int last : {0, 3, 3, 6, 10}) {
    stepwatch::Run run(rig.with());
    if (last > 0) run.load_state_dict(state);
    while (run.steps() < last) rig.step(run, 1, {.loss = run.steps(), .tokens = 1});
    state = run.state_dict();
  }
  EXPECT_EQ(rig.records().back().at("loss/global"), 4.5);
  EXPECT_EQ(rig.records().back().at("tokens/total"), 10);
}

TEST(Resume, HistoriesComeOnceHoweverOftenARunIsRestored) {
  Rig rig;
  stepwatch::Run first(rig.with());
  train_to(rig, first, 5);
  const State state = first.state_dict();
  first.close();
  for (const bool also_state : {true, false}) {
    stepwatch::Run run(rig.with({.start_step = 5}));
    run.flush();
    if (also_state) run.load_state_dict(state);
    train_to(rig, run, 6);
    run.close();
    EXPECT_EQ(run.history("step").size(), 6);
  }
}

TEST(Resume, TotalsThatNoJournalHasAreLeftOut) {
  Rig rig;
  stepwatch::Run run(rig.with({.start_step = 500}));
  rig.step(run, 1, {.tokens = 5});
  const Record record = rig.only_record(run);
  EXPECT_EQ(record.step, 501);
  EXPECT_FALSE(record.find("tokens/total"));
  EXPECT_FALSE(record.find("train_s/total"));
  EXPECT_EQ(rig.seen->warned("step 500"), 1);
}

TEST(Resume, StartingAgainSupersedesWithAWarningButAnEmptyAttemptDoesNot) {
  Rig rig;
  for (const int last : {30, 0}) {
    stepwatch::Run run(rig.with());
    train_to(rig, run, last);
  }
  EXPECT_EQ(load(rig.dir.path()).at("loss/global").steps.size(), 3);
  EXPECT_EQ(rig.seen->warned(), 0);
  stepwatch::Run run(rig.with());
  train_to(rig, run, 10);
  run.close();
  EXPECT_EQ(load(rig.dir.path()).at("attempt").values, std::vector{2.0});
  EXPECT_EQ(rig.seen->warned("supersedes"), 1);
}

TEST(Resume, ADamagedOrNewerStateIsRefusedAndChangesNothing) {
  Rig rig;
  stepwatch::Run first(rig.with({.dir = rig.dir / "first"}));
  train_to(rig, first, 5);
  const State good = first.state_dict();
  EXPECT_PRED2(mentions, refusal<std::logic_error>([&] { first.load_state_dict(good); }),
               "before the first step");

  stepwatch::Run run(rig.with());
  const auto refused = [&](const State& state) {
    return refusal([&] { run.load_state_dict(state); });
  };
  for (std::size_t at = 0; at + 1 < good.data.size(); ++at) {
    State damaged = good;
    damaged.data[at] = damaged.data[at] == 'A' ? 'B' : 'A';
    EXPECT_NE(refused(damaged), "") << at;
    EXPECT_NE(refused({good.version, good.step, good.data.substr(0, at)}), "") << at;
  }
  EXPECT_PRED2(mentions, refused({good.version, 6, good.data}), "step");
  EXPECT_PRED2(mentions, refused({3, good.step, good.data}), "upgrade");
  EXPECT_EQ(run.steps(), 0);
}

}  // namespace stepwatch::test
