// Logs that end in a crash, and logs that only seem to.
#include "importers/reported.hpp"

namespace stepwatch::test {
namespace {

std::string console_steps(int first, int last) {
  return lines_of(first, last, [](int n) { return fmt::format("step {} loss {}", n, loss_at(n)); });
}

std::string json_steps(int first, int last) {
  return lines_of(first, last, [](int n) {
    return fmt::format(R"({{"step": {}, "loss": {}}})", n, loss_at(n));
  });
}

std::string python_error() {
  return "Traceback (most recent call last):\n  File \"train.py\", line 9, in main\nOSError: "
         "full\n";
}

std::string crash_of(const std::string& log) { return Parsed(log).log.crash; }

}  // namespace

TEST(Crash, EachKindOfEndingIsNamed) {
  const std::map<std::string, std::string> endings = {
      {python_error(), "a Python traceback"},
      {"Fatal Python error: Segmentation fault\n", "a segmentation fault"},
      {"Fatal Python error: Aborted\n", "a fatal error of Python"},
      {"Bus error (core dumped)\n", "a core dump"},
      {"terminate called after throwing an instance of 'std::bad_alloc'\n", "a C++ exception"},
      {"[Rank 2] Watchdog caught collective operation timeout\n", "a collective's timeout"},
      {"slurmstepd: error: Detected 1 oom_kill event\n", "a kill for lack of memory"},
      {"job.sh: line 4: 77 Killed      python train.py\n", "a kill"},
      {"Killed\n", "a kill"},
      {"*** JOB 7 ON a CANCELLED AT noon DUE TO TIME LIMIT ***\n", "a cancellation by Slurm"},
      {"Loss is nan, stopping training\n", "a loss that is not finite"}};
  for (const auto& [ending, name] : endings) {
    EXPECT_EQ(crash_of(console_steps(1, 50) + ending), name);
    EXPECT_EQ(crash_of(json_steps(1, 50) + ending), name);
  }
}

TEST(Crash, AFewLinesWithALossDoNotUndoIt) {
  for (const std::string& after :
       {std::string("wandb: Run summary:\nwandb: loss 5.5\nwandb: step 50\n"),
        std::string("ValueError: step 51 loss 5.49 has no gradient\n"), console_steps(51, 52)})
    EXPECT_EQ(crash_of(console_steps(1, 50) + python_error() + after), "a Python traceback")
        << after;
}

TEST(Crash, WhatTheRunSurvivedIsNone) {
  const std::string steps = console_steps(1, 50);
  EXPECT_EQ(crash_of(steps + python_error() + console_steps(51, 53)), "");
  EXPECT_EQ(crash_of(steps + python_error() + console_steps(41, 45)), "");
  EXPECT_EQ(crash_of(steps + "No progress, stopping training\n"), "");
  EXPECT_EQ(crash_of(json_steps(1, 50) + R"({"step": 50, "sample": "Segmentation fault"})"), "");

  const std::string ignored =
      "Exception ignored in: <function Loader.__del__>\n" + python_error() +
      "\nDuring handling of the above exception, another exception occurred:\n\n" + python_error();
  EXPECT_EQ(crash_of(steps + ignored), "");
  EXPECT_EQ(crash_of(steps + ignored + python_error()), "a Python traceback");
}

}  // namespace stepwatch::test
