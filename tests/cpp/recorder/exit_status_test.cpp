// A C++ program's exit status, which comes after its run has closed.
#include <gtest/gtest.h>

#include "helpers/reading.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {
namespace {

void train_move_and_exit(const TempDir& first, const TempDir& moved, int status) {
  {
    Run run({.dir = first / "run", .sinks = {}});
    run.step({.loss = 1.0});
    std::filesystem::rename(first / "run/journal", moved / "journal");
  }
  std::exit(status);  // NOLINT(concurrency-mt-unsafe): the run's threads have ended.
}

TEST(ExitStatus, FailsTheRunWhereverItHasBeenMovedTo) {
  for (const auto& [status, error] : {std::pair(0, ""), {3, "exit status 3"}}) {
    const TempDir first;
    const TempDir moved;
    EXPECT_EXIT(train_move_and_exit(first, moved, status), testing::ExitedWithCode(status), "");
    EXPECT_EQ(report_of(moved).run.ending.error, error);
  }
}

}  // namespace
}  // namespace stepwatch::test
