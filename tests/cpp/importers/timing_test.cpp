#include "importers/parsed.hpp"

namespace stepwatch::test {

using TimeSource = detail::ForeignTiming::Source;

TEST(ForeignTiming, APerStepColumnIsFoundWhateverItsSpelling) {
  for (const std::string name :
       {"Step time (ms)", "step_time_ms", "stepTimeMs", "STEP-TIME [msec]", "perf/step_time_ms",
        "ms/step", "ms_per_iter", "train_step_timing in ms", "run 7 - step_ms", "time/step_ms"}) {
    const Parsed parsed("step,data_time," + name + "\n1,5,100\n2,5,200\n4,5,300\n");
    ASSERT_TRUE(parsed.times) << name;
    EXPECT_EQ(parsed.times->key, name);
    EXPECT_EQ(parsed.step_s(), (Points{{1, 0.1}, {2, 0.2}, {4, 0.3}})) << name;
    EXPECT_EQ(parsed.times->spans.back().steps, 2);
    EXPECT_EQ(parsed.warnings, "");
  }
}

TEST(ForeignTiming, ACumulativeTimeIsDividedByTheGap) {
  const Parsed parsed(
      "step:0 train_time:0ms step_avg:0ms\nstep:1 train_time:134ms step_avg:134ms\n"
      "step:11 train_time:1000ms\nstep:11 val_loss:3 train_time:1134ms\n"
      "step:21 train_time:3134ms\n");
  EXPECT_EQ(parsed.times->source, TimeSource::cumulative);
  EXPECT_EQ(parsed.step_s(), (Points{{1, 0.134}, {11, 0.1}, {21, 0.2}}));
  EXPECT_EQ(parsed.times->steps_per_span, 10);
  EXPECT_EQ(parsed.times->tick_s, 1e-3);
  EXPECT_EQ(parsed.warnings, "");
}

TEST(ForeignTiming, TheValuesTellWhatAColumnNamedTimeIs) {
  const auto source_of = [](const char* text) { return Parsed(text).times.value().source; };
  EXPECT_EQ(source_of("step,time\n1,2\n2,2\n3,2\n4,3\n"), TimeSource::per_step);
  EXPECT_EQ(source_of("step,time\n1,2\n2,4\n3,6\n4,9\n"), TimeSource::cumulative);
  EXPECT_EQ(source_of("step,time\n1,1700000000\n2,1700000002\n"), TimeSource::timestamps);
}

TEST(ForeignTiming, ATimeThatCoversAWholeIntervalIsDividedByItsSteps) {
  for (const char* text :
       {"step,time,timestamp\n100,25,1700000025\n200,25,1700000050\n300,25,1700000075\n",
        "10:00:25 step 100 time 25s\n10:00:50 step 200 time 25s\n10:01:15 step 300 time 25s\n"}) {
    const Parsed parsed(text);
    EXPECT_EQ(parsed.step_s(), (Points{{200, 0.25}, {300, 0.25}})) << text;
    EXPECT_NE(parsed.warnings.find("divided by the steps"), std::string::npos) << text;
  }
}

TEST(ForeignTiming, TimestampsAreReadInAnyForm) {
  for (const char* text : {
           "Wall time,Step,Value\n1700000000.5,10,1\n1700000020.5,20,1\n",
           "_step,_timestamp\n10,1700000000000\n20,1700000020000\n",
           "2024-03-14 10:00:00,500 - INFO - step 10 a 1\n2024-03-14 10:00:20,500 - step 20 a 1\n",
           "[23:59:50] step 10 a 1 eta 0:10:00\n[00:00:10] step 20 a 1 eta 0:09:00\n",
           "I0314 10:00:00.25 12 a.py:3] step=10 a=1\nI0314 10:00:20.25 12 a.py:3] step=20 a=1\n",
       }) {
    const Parsed parsed(text);
    EXPECT_EQ(parsed.times.value().source, TimeSource::timestamps) << text;
    EXPECT_EQ(parsed.step_s(), (Points{{20, 2}})) << text;
    EXPECT_EQ(parsed.warnings, "") << text;
  }
}

TEST(ForeignTiming, ASpreadsheetsDatesAreDays) {
  const Parsed parsed("step,time\n0,45365.25\n10800,45365.5\n21600,45365.75\n");
  EXPECT_EQ(parsed.step_s(), (Points{{10800, 2}, {21600, 2}}));
  EXPECT_TRUE(says(parsed.warnings, "a spreadsheet's days"));
}

TEST(ForeignTiming, ARateIsInverted) {
  EXPECT_EQ(Parsed("step,it/s\n1,4\n2,5\n").step_s(), (Points{{1, 0.25}, {2, 0.2}}));
}

TEST(ForeignTiming, AMissingUnitComesFromTheLogOrIsWarnedOf) {
  const Points expected = {{1, 0.9}, {2, 0.8}};
  for (const char* text : {"step,dt\n,(ms)\n1,900\n2,800\n", "step,dt\n1,900 ms\n2,0.8s\n",
                           "step,dt,ts\n1,900,1700000000\n2,800,1700000001\n"}) {
    const Parsed parsed(text);
    EXPECT_EQ(parsed.step_s(), expected) << text;
    EXPECT_EQ(parsed.warnings, "") << text;
  }
  EXPECT_EQ(Parsed("step,dt\n1,900\n2,800\n").warnings,
            "log: 'dt' has no unit and is read as seconds; see --time-unit\n");
}

TEST(ForeignTiming, OverridesWin) {
  const char* text = "step,dt_s,Lap (s)\n1,5,900\n2,5,800\n";
  EXPECT_EQ(Parsed(text, {.time_key = "lap", .time_unit = "ms"}).step_s(),
            (Points{{1, 0.9}, {2, 0.8}}));
  EXPECT_TRUE(says(log_refusal(text, {.time_key = "x"}), "no key 'x' for --time-key; it has 'Lap"));
  EXPECT_TRUE(says(log_refusal(text, {.time_unit = "kb"}), "--time-unit is 'kb'"));
  EXPECT_TRUE(says(log_refusal(text, {.step_key = "x"}), "no key 'x' for --step-key"));
}

TEST(ForeignTiming, TheTimeAcrossARestartIsNoSteps) {
  const Parsed parsed("step,elapsed_s\n1,1\n2,2\n3,3\n4,4\n3,900\n4,902\n");
  EXPECT_EQ(parsed.step_s(), (Points{{2, 1}, {4, 2}}));
}

TEST(ForeignTiming, ACoarseClockIsReadOverLongerSpans) {
  std::string text = "step,timestamp\n";
  for (int step = 0; step <= 80; ++step) {
    text += std::to_string(step) + "," + std::to_string(1'700'000'000 + step / 4) + "\n";
  }
  const Parsed parsed(text);
  EXPECT_EQ(parsed.step_s(), (Points{{40, 0.25}, {80, 0.25}}));
  EXPECT_EQ(parsed.times->tick_s, 1);
}

TEST(ForeignTiming, OtherTimesAndRatesAreNotTakenForThem) {
  EXPECT_FALSE(
      Parsed("step,eval_time,val/step_time,tokens/s,timestep,eta\n1,1,1,1,1,9\n2,2,2,2,2,8\n")
          .times);
}

}  // namespace stepwatch::test
