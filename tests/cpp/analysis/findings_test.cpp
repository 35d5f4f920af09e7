// Each cause gives its one finding, and what only looks like one gives none.
#include <gtest/gtest.h>

#include "analysis/diagnosis.hpp"
#include "reading.hpp"
#include "simulated_run.hpp"

namespace stepwatch::test {
namespace {

using detail::Finding;
using Findings = std::vector<Finding>;

// Runs `body(rank, number, step)` on each rank, which then meet and end a step with 0.1 s of work.
Findings findings_of_job(int ranks, const auto& body, std::string_view meeting = "",
                         bool shared_disk = true) {
  const TempDir dir;
  ScriptedJob job(dir.path(), {.world_size = ranks}, !shared_disk);
  for (int step = 1; step <= 201; ++step) {
    for (int number = 0; number < ranks; ++number) body(job.ranks[number], number, step);
    job.meet(meeting);
    for (ScriptedRank& rank : job.ranks) rank.step(0.1);
  }
  job.close();
  if (!shared_disk) job.unshare_disk();
  return report_of(dir).findings;
}

Findings findings_of_rank(const auto& body) {
  return findings_of_job(1,
                         [&](ScriptedRank& rank, int /*number*/, int step) { body(rank, step); });
}

// Such as "straggler rank 2 in data; spike at 50".
std::string gist(const Findings& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += (text.empty() ? "" : "; ") + finding.kind;
    if (finding.period) text += " every " + std::to_string(*finding.period);
    if (finding.rank) text += " rank " + std::to_string(*finding.rank);
    if (!finding.phase.empty()) text += " in " + finding.phase;
    if (finding.step && !finding.period) text += " at " + std::to_string(*finding.step);
  }
  return text;
}

TEST(Findings, EveryEighthFetchIsPeriodicWhateverTheInterval) {
  const TempDir dir;
  ScriptedRank rank(dir.path(), {.job = {.log_every = 50}});
  for (int step = 1; step <= 200; ++step) {
    rank.phase("data", step % 8 == 0 ? 0.501 : 0.001);
    rank.step(0.1);
  }
  rank.close();
  const Findings findings = report_of(dir).findings;
  ASSERT_EQ(gist(findings), "periodic every 8 in data");
  EXPECT_NEAR(findings[0].cost_s, 25 * 0.5, 1e-4);
}

TEST(Findings, ARhythmSurvivesAResumeThatMovesItsOffset) {
  const TempDir dir;
  for (const int attempt : {0, 1}) {
    ScriptedRank rank(dir.path(), {.attempt = attempt, .start_unix_s = 1e6 + 100 * attempt});
    rank.restore(detail::Resume::unknown(103 * attempt));
    for (int fetch = 1; fetch <= 103; ++fetch) {
      rank.phase("data", fetch % 10 == 0 ? 0.3 : 0);
      rank.step(0.1);
    }
    rank.close();
  }
  EXPECT_EQ(gist(report_of(dir).findings), "periodic every 10 in data");
}

TEST(Findings, AStallEachEpochIsPeriodicInALogOfEveryFiftiethStep) {
  detail::RunTable table;
  for (int step = 50; step <= 35'100; step += 50) {
    const double time_s = step / 702 > (step - 50) / 702 ? 0.05 : 0.025;
    table.by_step.rows.push_back({.step = step, .steps = 50, .time_s = time_s});
  }
  const Findings findings = detail::diagnose(table);
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_NEAR(static_cast<double>(findings[0].period.value_or(0)), 702, 1);
}

TEST(Findings, ASlowLoaderIsInputBoundUnlessItIsOneRanks) {
  const Findings all =
      findings_of_job(4, [](ScriptedRank& rank, int, int) { rank.phase("data", 0.03); });
  ASSERT_EQ(gist(all), "input_bound in data");
  EXPECT_NEAR(all[0].cost_s, 200 * 0.03, 1e-4);

  const auto one = [](ScriptedRank& rank, int number, int) {
    rank.phase("data", number == 2 ? 0.031 : 0.001);
  };
  const Findings shared = findings_of_job(4, one);
  ASSERT_EQ(gist(shared), "straggler rank 2 in data");
  EXPECT_NEAR(shared[0].cost_s, 200 * 0.03, 1e-4);
  EXPECT_EQ(gist(findings_of_job(4, one, "", false)), "straggler rank 2 in data");
}

TEST(Findings, OneRanksRhythmNamesTheRank) {
  const auto body = [](ScriptedRank& rank, int number, int step) {
    rank.phase("data", number == 1 && step % 4 == 0 ? 0.3 : 0.001);
  };
  EXPECT_EQ(gist(findings_of_job(4, body)), "periodic every 4 rank 1 in data");
  EXPECT_EQ(gist(findings_of_job(4, body, "", false)), "straggler rank 1 in data");
}

TEST(Findings, AWaitThatTheDeviceHidesCostsNothing) {
  const TempDir dir;
  ScriptedRank rank(dir.path());
  rank.dispatch();
  for (int step = 2; step <= 100; ++step) {
    rank.phase("data", 0.03);
    rank.collect(0.02);
    rank.dispatch();
    rank.pass(0.05);
    rank.complete();
  }
  rank.pass(0.1);
  rank.complete();
  rank.close();
  EXPECT_EQ(gist(report_of(dir).findings), "");
}

TEST(Findings, NoneRestsOnLessThanTheUncertainty) {
  const auto findings_with = [](double uncertainty_s) {
    const TempDir dir;
    ScriptedRank rank(dir.path());
    for (int step = 1; step <= 200; ++step) {
      rank.phase("data", 0.002);
      rank.dispatch();
      rank.pass(step == 77 ? 0.09 : step % 5 == 0 ? 0.03 : 0.01);
      rank.complete(uncertainty_s);
    }
    rank.close();
    return gist(report_of(dir).findings);
  };
  EXPECT_EQ(findings_with(0.0001), "periodic every 5; input_bound in data");
  EXPECT_EQ(findings_with(0.1), "");
}

TEST(Findings, ASlowDeviceShowsInForwardOrInWhoWaitsLeast) {
  const auto timed = [](ScriptedRank& rank, int number, int) {
    rank.phase("forward", number == 3 ? 0.06 : 0.04);
  };
  const auto untimed = [](ScriptedRank& rank, int number, int) {
    rank.pass(number == 3 ? 0.06 : 0.04);
  };
  EXPECT_EQ(gist(findings_of_job(4, timed)), "straggler rank 3 in forward");
  EXPECT_EQ(gist(findings_of_job(4, timed, "sync")), "straggler rank 3 in forward");
  EXPECT_EQ(gist(findings_of_job(4, untimed, "sync")), "straggler rank 3");
}

TEST(Findings, TheRankThatWaitsInBackwardIsNotBlamed) {
  const auto unseen = [](ScriptedRank& rank, int number, int) {
    rank.pass(number == 1 ? 0.05 : 0);
  };
  const auto loader = [](ScriptedRank& rank, int number, int) {
    rank.phase("data", number == 1 ? 0.05 : 0);
  };
  EXPECT_EQ(gist(findings_of_job(2, unseen, "backward")), "");
  EXPECT_EQ(gist(findings_of_job(2, loader, "backward")), "straggler rank 1 in data");
}

TEST(Findings, ASlowNodeIsOneStraggler) {
  const Findings findings = findings_of_job(8, [](ScriptedRank& rank, int number, int) {
    rank.phase("data", number == 4 || number == 5 ? 0.03 : 0.001);
  });
  ASSERT_EQ(gist(findings), "straggler rank 4 in data");
  EXPECT_NE(findings[0].text.find("Ranks 4 and 5"), std::string::npos);
}

TEST(Findings, OneRanksCollectionsSlowEveryRank) {
  const auto body = [](ScriptedRank& rank, int number, int step) {
    rank.begin("data");
    if (number == 3 && step * step % 47 == 2 && step > 10) rank.collect(0.3);
    rank.end();
  };
  const Findings findings = findings_of_job(4, body, "sync");
  ASSERT_EQ(gist(findings), "gc rank 3");
  EXPECT_NEAR(findings[0].cost_s, 8 * 0.3, 1e-4);  // Steps 40, 54, 87, 101, 134, 148, 181, 195.
  EXPECT_EQ(gist(findings_of_job(4, body, "sync", false)), "gc rank 3");
}

TEST(Findings, ACollectionAfterTheCollectiveIsNoSpikeInTheNextStep) {
  const TempDir dir;
  ScriptedJob job(dir.path(), {.world_size = 4}, false);
  for (int step = 1; step <= 100; ++step) {
    job.meet();
    if (step == 20 || step == 47 || step == 90) job.ranks[3].collect(1);
    for (ScriptedRank& rank : job.ranks) rank.step(0.1);
  }
  job.close();
  EXPECT_EQ(gist(report_of(dir).findings), "gc rank 3");
}

TEST(Findings, ANewShapeIsARecompileAndTheFirstCompileIsNot) {
  const Findings findings = findings_of_rank([](ScriptedRank& rank, int step) {
    if (step == 1 || step == 39) rank.compile(2);
  });
  ASSERT_EQ(gist(findings), "recompile at 39");
  EXPECT_NEAR(findings[0].cost_s, 2, 1e-6);
}

TEST(Findings, TheRankWithMostTokensIsImbalanceAndNoRankIsBlamed) {
  const auto findings_with = [](bool padded, std::string_view meeting) {
    const TempDir dir;
    ScriptedJob job(dir.path(), {.world_size = 4}, false);
    for (int step = 1; step <= 101; ++step) {
      const auto count = [&](int number) { return number == step % 4 ? 2000 : 1000; };
      for (int number = 0; number < 4; ++number)
        job.ranks[number].pass(padded ? 0.2 : count(number) * 1e-4);
      job.meet(meeting);
      for (int number = 0; number < 4; ++number) job.ranks[number].step(0, {tokens(count(number))});
    }
    job.close();
    return report_of(dir).findings;
  };
  const Findings findings = findings_with(false, "sync");
  ASSERT_EQ(gist(findings), "imbalance");
  EXPECT_NEAR(findings[0].cost_s, 100 * (0.2 - 0.125), 1e-3);
  EXPECT_EQ(gist(findings_with(false, "")), "imbalance");
  EXPECT_EQ(gist(findings_with(true, "sync")), "");
}

TEST(Findings, WhenNoPhaseTellsRanksApartTheAdviceSaysWhatToTime) {
  const Findings findings = findings_of_job(4, [](ScriptedRank& rank, int number, int step) {
    rank.phase("data", 0.001);
    if (number == 1 && step >= 102) rank.pass(0.05);
  });
  ASSERT_EQ(gist(findings), "shift at 102");
  EXPECT_NEAR(findings[0].cost_s, 100 * 0.05, 1e-4);
  EXPECT_NE(findings[0].advice.find("time_forward"), std::string::npos);
  EXPECT_NE(findings[0].advice.find("\"sync\""), std::string::npos);
}

TEST(Findings, EachLastingChangeIsOneShift) {
  const auto shifts = [](const auto& extra_s) {
    return gist(findings_of_rank([&](ScriptedRank& rank, int step) { rank.pass(extra_s(step)); }));
  };
  EXPECT_EQ(shifts([](int step) { return 0.08 * (step / 70); }), "shift at 70; shift at 140");
  EXPECT_EQ(shifts([](int step) { return step >= 50 && step < 90 ? 0.1 : 0; }), "shift at 50");
  EXPECT_EQ(shifts([](int step) { return step < 60 ? 0.1 : 0; }), "shift at 60");
  EXPECT_EQ(shifts([](int step) { return step >= 50 && step < 65 ? 0 : 0.02; }), "");
  EXPECT_EQ(gist(findings_of_rank([](ScriptedRank& rank, int step) {
              rank.phase("data", step < 80 ? 0.001 : 0.05);
            })),
            "shift in data at 80");
}

TEST(Findings, AFewStallsAreSpikesWithTheirRankAndPhase) {
  const Findings findings = findings_of_job(4, [](ScriptedRank& rank, int number, int step) {
    rank.phase("data", number != 2 ? 0 : step == 30 ? 1 : step == 111 ? 3 : 0);
  });
  ASSERT_EQ(gist(findings), "spike rank 2 in data at 111");
  EXPECT_NEAR(findings[0].cost_s, 4, 1e-4);
}

TEST(Findings, OnlyLongPausesAreHeavy) {
  const auto pausing = [](double time_s) {
    return findings_of_job(2, [=](ScriptedRank& rank, int number, int step) {
      if (number == 0 && step % 50 == 0) rank.phase("checkpoint", time_s);
    });
  };
  EXPECT_EQ(gist(pausing(0.5)), "");
  ASSERT_EQ(gist(pausing(3)), "pause_heavy rank 0 in checkpoint");
  EXPECT_DOUBLE_EQ(pausing(3)[0].cost_s, 12);
}

TEST(Findings, AFetchThatNeverReturnsNamesItsRankStepAndPhase) {
  for (const bool shared_disk : {true, false}) {
    const TempDir dir;
    ScriptedJob job(dir.path(), {.world_size = 4});
    for (int step = 1; step < 50; ++step) {
      for (ScriptedRank& rank : job.ranks) rank.step(0.1);
    }
    job.ranks[2].begin("data");
    for (int number = 0; number < 4; ++number) {
      ScriptedRank& rank = job.ranks[number];
      rank.pass(600);
      rank.hang(number == 2 ? "data" : "", 600);
      if (number > 0) job.ranks[0].hang(number == 2 ? "data" : "", 600, number);
    }
    for (ScriptedRank& rank : job.ranks) {
      rank.pass(100);
      rank.heartbeat();
    }
    job.flush();
    if (!shared_disk) job.unshare_disk();
    const Findings findings = report_of(dir).findings;
    ASSERT_EQ(gist(findings), "hang rank 2 in data at 50");
    EXPECT_NEAR(findings[0].cost_s, 700, 1e-3);
  }
}

TEST(Findings, AHangNamesADeadRankAndOtherwiseNone) {
  for (const bool dies : {true, false}) {
    const TempDir dir;
    ScriptedJob job(dir.path(), {.world_size = 3}, false);
    for (int number = 0; number < 3; ++number) {
      ScriptedRank& rank = job.ranks[number];
      while (rank.steps() < 20) rank.step(0.1);
      if (dies && number == 1) continue;
      rank.pass(600);
      rank.hang("", 600);
    }
    job.flush();
    EXPECT_EQ(gist(report_of(dir).findings), dies ? "hang rank 1 at 21" : "hang at 21");
  }
}

TEST(Findings, BrokenRunsComeBeforeSlowOnes) {
  const TempDir dir;
  ScriptedRank rank(dir.path());
  for (int step = 1; step <= 100; ++step) {
    rank.phase("data", 1);
    if (step == 30) {
      rank.pass(20);
      rank.hang("", 20);
      rank.recover(20);
    }
    rank.step(0.1, {loss(step == 60 ? std::nan("") : 2)});
  }
  rank.close();
  EXPECT_EQ(gist(report_of(dir).findings),
            "nonfinite at 60; hang rank 0 at 30; input_bound in data");
}

TEST(Findings, AShortStepMakesUpForALongOneOnlyWithoutSynchronisedTimers) {
  detail::RunTable table;
  for (int step = 1; step <= 300; ++step) {
    const int place = step % 10;
    table.by_step.rows.push_back({.step = step,
                                  .time_s = place == 0   ? 0.26
                                            : place <= 2 ? 0.02
                                                         : 0.1});
  }
  EXPECT_EQ(gist(detail::diagnose(table)), "");
  table.synchronised = true;
  EXPECT_EQ(gist(detail::diagnose(table)), "periodic every 10");
}

TEST(Findings, ACoarseClockHidesNoShiftAndMakesNoRhythm) {
  detail::RunTable table;
  double time_s = 0;
  for (int step = 1; step <= 2000; ++step) {
    const double before_s = std::floor(time_s);
    time_s += step < 1200 ? 0.25 : 0.4;
    table.by_step.rows.push_back(
        {.step = step, .time_s = std::floor(time_s) - before_s, .uncertainty_s = 1});
  }
  const Findings findings = detail::diagnose(table);
  ASSERT_EQ(findings.size(), 1U) << gist(findings);
  EXPECT_EQ(findings[0].kind, "shift");
  EXPECT_NEAR(static_cast<double>(*findings[0].step), 1200, 10);
}

TEST(Findings, NoisyRunsGiveTheirPlantedCauseAndHealthyOnesNone) {
  for (std::size_t index = 0; index < faults.size(); ++index) {
    for (std::uint64_t seed = 0; seed < (index == 0 ? 20U : 4U); ++seed) {
      Scenario plan = Scenario::draw(seed, static_cast<Fault>(index), 6, 200);
      plan.size = 0.25;
      const TempDir dir;
      const Simulation simulation(dir.path(), plan);
      const Findings findings = report_of(dir).findings;
      const Finding first = findings.empty() ? Finding() : findings[0];
      EXPECT_EQ(first.kind, faults[index].second) << faults[index].first << ", seed " << seed;
      EXPECT_EQ(first.rank, plan.blamed()) << faults[index].first << ", seed " << seed;
    }
  }
}

TEST(Findings, VeryShortRunsGiveNone) {
  for (int steps = 0; steps <= 8; ++steps) {
    const TempDir dir;
    ScriptedJob job(dir.path(), {.world_size = 2});
    for (int step = 1; step <= steps; ++step) {
      for (ScriptedRank& rank : job.ranks) {
        rank.phase("data", 0.01 * step);
        rank.step(0, {tokens(step)});
      }
    }
    job.close();
    EXPECT_EQ(gist(report_of(dir).findings), "") << steps;
  }
}

}  // namespace
}  // namespace stepwatch::test
