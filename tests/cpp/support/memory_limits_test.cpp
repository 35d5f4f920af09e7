#include "support/memory_limits.hpp"

#include <gtest/gtest.h>

#include "helpers/temp_dir.hpp"

namespace stepwatch::test {
namespace {

std::int64_t kills_with(const std::map<std::string, std::string>& files) {
  const TempDir root;
  write_file(root / "proc/vmstat", "oom_kill 90\n");
  for (const auto& [name, text] : files) write_file(root / name, text);
  return detail::MemoryLimits(root.path()).out_of_memory_kills();
}

TEST(MemoryLimits, CountsOnlyTheKillsInTheJobsOwnGroup) {
  EXPECT_EQ(kills_with({}), 0);
  EXPECT_EQ(kills_with({{"proc/self/cgroup", "0::/jobs/mine/task\n"},
                        {"sys/fs/cgroup/jobs/memory.events", "oom 9\noom_kill 9\n"},
                        {"sys/fs/cgroup/jobs/mine/memory.events", "oom 3\noom_kill 2\n"},
                        {"sys/fs/cgroup/jobs/mine/task/cpu.stat", ""}}),
            2);
  EXPECT_EQ(kills_with({{"proc/self/cgroup", "4:memory:/job\n0::/\n"},
                        {"sys/fs/cgroup/memory/job/memory.oom_control",
                         "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n"}}),
            1);
}

}  // namespace
}  // namespace stepwatch::test
