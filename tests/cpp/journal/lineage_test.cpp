// Which steps make up a run's history, whatever was launched and whatever is damaged.
#include <gtest/gtest.h>

#include "helpers/reading.hpp"
#include "helpers/rig.hpp"
#include "helpers/scripted_job.hpp"
#include "helpers/version_1.hpp"

namespace stepwatch::test {
namespace {

// Trains to `last` with one loss, and returns the state there.
State launch(const Rig& rig, std::int64_t last, double loss, const std::optional<State>& from = {},
             std::int64_t start_step = 0) {
  Run run(rig.with({.start_step = start_step}));
  if (from) run.load_state_dict(*from);
  while (run.steps() < last) {
    rig.step(run, 1, {.loss = loss, .tokens = 10});
    if (run.steps() % 10 == 0) run.flush();
  }
  return run.state_dict();
}

std::vector<double> losses_in(const Rig& rig) {
  return load(rig.dir.path(), [](std::string_view) {}).at("loss/global").values;
}

// Flips a bit in the first frame of events, which holds the `restore` of a `start_step`.
void damage_restore(const std::filesystem::path& path) {
  std::string bytes = read_file(path);
  detail::FrameReader frames(detail::memory_source(bytes), detail::journal_format);
  frames.next();
  bytes[frames.next()->offset + 20] ^= 1;
  write_file(path, bytes);
}

TEST(Lineage, AStateBringsBackItsOwnStepsThoughALaterLaunchDidTheSameOnes) {
  const Rig rig;
  const State state = launch(rig, 20, 1);
  launch(rig, 40, 9);
  EXPECT_EQ(losses_in(rig), (std::vector{9.0, 9.0, 9.0, 9.0}));
  launch(rig, 30, 2, state);
  EXPECT_EQ(losses_in(rig), (std::vector{1.0, 1.0, 2.0}));
  EXPECT_EQ(report_of(rig.dir).run.wall->lost, 40);
}

TEST(Lineage, AStepNumberFindsTheAttemptThatDidThatStep) {
  const Rig rig;
  launch(rig, 30, 1);
  launch(rig, 11, 9, {}, 10);
  launch(rig, 40, 2, {}, 30);
  EXPECT_EQ(losses_in(rig), (std::vector{1.0, 1.0, 1.0, 2.0}));
  EXPECT_EQ(rig.records().back().at("tokens/total"), 400);
}

TEST(Lineage, AResumeWithNothingLeftToTrainBringsItsStepsBackToo) {
  const Rig rig;
  const State state = launch(rig, 20, 1);
  launch(rig, 1, 9);
  launch(rig, 20, 2, state);
  EXPECT_EQ(losses_in(rig), (std::vector{1.0, 1.0}));
}

TEST(Lineage, StepNumbersThatResumeNothingAreWarnedOf) {
  const Rig rig;
  launch(rig, 30, 1);
  stepwatch::Run run(rig.with());
  run.step({.step = 20});
  run.close();
  EXPECT_EQ(rig.seen->warned("supersedes from step 20"), 1);
}

TEST(Lineage, DamageToAResumeLosesNeitherTheEarlierAttemptNorTheTotals) {
  const Rig rig;
  launch(rig, 30, 1);
  launch(rig, 80, 2, {}, 30);
  damage_restore(rig.dir / "journal/rank_0.attempt_1.journal");
  const std::vector<double> losses = losses_in(rig);
  EXPECT_EQ(std::ranges::count(losses, 1.0), 3);
  EXPECT_GE(std::ranges::count(losses, 2.0), 4);
  EXPECT_EQ(report_of(rig.dir).run.totals.tokens.known(), 800);
  EXPECT_EQ(report_of(rig.dir).run.steps, 80);
}

TEST(Lineage, InVersion1SuchDamageLosesOnlyTheTotals) {
  const Rig rig;
  launch(rig, 30, 1);
  launch(rig, 80, 2, {}, 30);
  for (const auto& path : detail::journal_paths(rig.dir.path()))
    write_file(path, as_version_1(read_file(path)));
  EXPECT_EQ(report_of(rig.dir).run.totals.tokens.known(), 800);
  damage_restore(rig.dir / "journal/rank_0.attempt_1.journal");
  EXPECT_EQ(std::ranges::count(losses_in(rig), 1.0), 3);
  const detail::Report report = report_of(rig.dir);
  EXPECT_EQ(report.run.steps, 80);
  EXPECT_EQ(report.run.totals.tokens.known(), std::nullopt);
  EXPECT_PRED2(mentions, report.notes.at(0), "totals are left out");
}

TEST(Lineage, AJournalThatCannotBeReadHidesNoOtherAttempt) {
  const Rig rig;
  const State state = launch(rig, 20, 1);
  launch(rig, 10, 9);
  launch(rig, 30, 2, state);
  write_file(rig.dir / "journal/rank_0.attempt_1.journal", std::string(500, 'x'));
  EXPECT_EQ(losses_in(rig), (std::vector{1.0, 1.0, 2.0}));
}

TEST(Lineage, AHistoryThatMayBeAnotherRunsIsWarnedOf) {
  const Rig rig;
  const Rig elsewhere;
  launch(rig, 20, 9);
  launch(rig, 30, 2, launch(elsewhere, 20, 1));
  std::string warning;
  load(rig.dir.path(), [&](std::string_view message) { warning = message; });
  EXPECT_PRED2(mentions, warning, "may be of another run");
}

TEST(Attempts, HalfACopyOfAJournalDoesNotHideTheWholeOne) {
  const Rig rig;
  launch(rig, 50, 1);
  const std::string whole = read_file(rig.dir / "journal/rank_0.attempt_0.journal");
  write_file(rig.dir / "journal/rank_0.attempt_0 (1).journal", whole.substr(0, whole.size() / 2));
  EXPECT_EQ(losses_in(rig).size(), 5U);
}

TEST(Attempts, AnotherJobsRankIsPassedOverButOneThatNeverJoinedIsNot) {
  struct Case {
    int world_size;
    double start_unix_s;
    bool belongs;
  };
  for (const Case each : {Case{2, 1'000'500, true}, {3, 1'000'500, false}, {2, 1'090'000, false}}) {
    const TempDir dir;
    ScriptedRank lead(dir.path(), {.job = {.world_size = 2}});
    ScriptedRank other(dir.path(), {.rank = 1,
                                    .job = {.world_size = each.world_size},
                                    .attempt = std::nullopt,
                                    .start_unix_s = each.start_unix_s});
    for (ScriptedRank* rank : {&lead, &other}) {
      rank->step(1000);
      rank->close();
    }
    std::string warning;
    const auto attempts =
        detail::list_attempts(dir.path(), [&](std::string_view message) { warning = message; });
    EXPECT_EQ(attempts.at(0).has_all_journals(), each.belongs);
    EXPECT_EQ(mentions(warning, "another job's"), !each.belongs);
  }
}

}  // namespace
}  // namespace stepwatch::test
