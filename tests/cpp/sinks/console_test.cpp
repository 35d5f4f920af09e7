#include "sinks/console.hpp"

#include <gtest/gtest.h>

namespace stepwatch::detail {

Record busy_interval(std::int64_t step, double time) {
  return {.step = step,
          .time = time,
          .fields = {{"ranks", std::int64_t{1}},
                     {"loss/global", 2.34561},
                     {"bpb/global", 1.2},
                     {"step_s/global", 0.0929},
                     {"tokens_per_s/global", 1.2e6},
                     {"mfu/global", 0.328}}};
}

TEST(Console, AFullLineFitsEightyColumnsAndCountsPausesInTheTimeLeft) {
  ConsoleLines lines({.total_steps = 1000}, false);
  EXPECT_EQ(lines.record(busy_interval(10, 100), 80),
            "step   10/1000  loss 2.3456  bpb 1.2000  92.9ms  1.20M tok/s  mfu 33%  eta 92s\n");
  EXPECT_EQ(lines.record(busy_interval(20, 110), 80),
            "step   20/1000  loss 2.3456  bpb 1.2000  92.9ms  1.20M tok/s  eta 16m20s\n");
}

TEST(Console, WithSeveralRanksEachFigureIsLabelled) {
  ConsoleLines lines({.world_size = 2}, false);
  const Record record{.step = 5,
                      .fields = {{"ranks", std::int64_t{1}},
                                 {"loss/local", 2.0},
                                 {"bytes/local", std::int64_t{1001}},
                                 {"loss/global", 3.0},
                                 {"bytes/global", std::int64_t{2002}}}};
  EXPECT_EQ(
      lines.record(record, 160),
      "step     5  local: loss 2.0000 bytes 1.00k  global: loss 3.0000 bytes 2.00k  ranks 1/2\n");
}

TEST(Console, OnANarrowTerminalThisRanksFiguresGoUnderTheJobs) {
  Record record = busy_interval(10, 100);
  record.fields[0].value = std::int64_t{2};
  record.fields.insert(record.fields.end(), {{"loss/local", 2.5},
                                             {"bpb/local", 1.25},
                                             {"bytes/local", 12'300.0},
                                             {"bytes/global", 24'600.0}});
  EXPECT_EQ(ConsoleLines({.world_size = 2, .total_steps = 1000}, false).record(record, 80),
            "step   10/1000  global: loss 2.3456 bpb 1.2000 bytes 24.6k  92.9ms  eta 92s\n"
            "                 local: loss 2.5000 bpb 1.2500 bytes 12.3k\n");
}

TEST(Console, APhasesSecondLineIsAlignedToo) {
  const Record record{.kind = Record::Kind::phase,
                      .step = 1,
                      .phase = "eval",
                      .fields = {{"eval/loss/global", 2.0}, {"eval/loss/local", 3.0}}};
  EXPECT_EQ(ConsoleLines({.world_size = 2}, false).record(record, 40),
            "step     1  eval  global: loss 2.0000\n"
            "                   local: loss 3.0000\n");
}

TEST(Console, ExtrasFillWhatRoomIsLeft) {
  const Record record{.step = 1,
                      .fields = {{"loss/global", 2.0},
                                 {"accuracy/global", 0.75},
                                 {"lr/global", 3e-4},
                                 {"lr/max", 3e-4},
                                 {"gc_s/global", 0.5}}};
  EXPECT_EQ(ConsoleLines({}, false).record(record, 80),
            "step     1  loss 2.0000  accuracy 0.75  lr 0.0003\n");
  EXPECT_EQ(ConsoleLines({}, false).record(record, 40), "step     1  loss 2.0000  accuracy 0.75\n");
}

TEST(Console, AStallOutlastsTheRates) {
  Record record = busy_interval(10, 100);
  record.fields.push_back({"data_stall_s/global", 0.0464});
  EXPECT_EQ(ConsoleLines({.total_steps = 1000}, false).record(record, 80),
            "step   10/1000  loss 2.3456  bpb 1.2000  92.9ms  1.20M tok/s  stall 50%  eta 92s\n");
}

TEST(Console, OnlyItsOwnColourCodesReachTheTerminal) {
  const Record record{.kind = Record::Kind::log, .step = 1, .fields = {{"a\x1b[2J\n", 1.0}}};
  EXPECT_EQ(ConsoleLines({}, false).record(record, 80), "step     1  a\\x1b[2J\\x0a 1\n");
  EXPECT_EQ(ConsoleLines({}, true).record(record, 80),
            "\x1b[2mstep     1\x1b[0m  a\\x1b[2J\\x0a 1\n");
}

}  // namespace stepwatch::detail
