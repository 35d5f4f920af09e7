// The use of memory and its limits, read from files as the kernel writes them.
#include "samplers/memory_use.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "helpers/temp_dir.hpp"

namespace stepwatch::test {
namespace {

using detail::HostMemoryKey;
using detail::MemoryLimit;
using Room = std::pair<std::int64_t, MemoryLimit>;

Room room_with(const std::map<std::string, std::string>& files) {
  const TempDir root;
  write_file(root / "proc/self/status",
             "Name:\tpython\nRssAnon:\t  700 kB\nRssFile:\t9000 kB\nRssShmem:\t50 kB\n");
  write_file(root / "proc/meminfo", "MemTotal: 99000 kB\nMemAvailable:   8000 kB\n");
  for (const auto& [name, text] : files) write_file(root / name, text);
  std::vector<detail::Sample> samples;
  detail::make_memory_use_sampler(std::make_shared<detail::TrainingThread>(), root.path())
      ->sample(samples);
  const detail::Event event{.items = samples.at(0).items};
  EXPECT_EQ(event.integer(HostMemoryKey::own_kib), 750);
  return {event.integer(HostMemoryKey::free_kib).value_or(-1),
          static_cast<MemoryLimit>(event.integer(HostMemoryKey::limit).value_or(0))};
}

TEST(MemoryUseSampler, TakesTheTightestLimitAndCountsCachedFilesAsFree) {
  EXPECT_EQ(room_with({}), Room(8000, MemoryLimit::machine));
  EXPECT_EQ(room_with({{"proc/self/cgroup", "0::/job/task\n"},
                       {"sys/fs/cgroup/job/task/memory.max", "max\n"},
                       {"sys/fs/cgroup/job/memory.max", "4096000\n"},
                       {"sys/fs/cgroup/job/memory.current", "3072000\n"},
                       {"sys/fs/cgroup/job/memory.stat",
                        "anon 5\ninactive_file 102400\nactive_file 10240\n"}}),
            Room(1110, MemoryLimit::control_group));
  for (const auto& [limit, room] : {std::pair("2048000", Room(1100, MemoryLimit::control_group)),
                                    {"9223372036854771712", Room(8000, MemoryLimit::machine)}}) {
    EXPECT_EQ(room_with({{"proc/self/cgroup", "4:memory:/docker/abc\n0::/\n"},
                         {"sys/fs/cgroup/memory/memory.limit_in_bytes", limit},
                         {"sys/fs/cgroup/memory/memory.usage_in_bytes", "1024000"},
                         {"sys/fs/cgroup/memory/memory.stat", "total_inactive_file 102400\n"}}),
              room);
  }
}

// A child that does its work once it is told to, and then waits.
class ForkedWorker {
 public:
  explicit ForkedWorker(const std::function<void()>& work) : process_(::fork()) {
    if (process_ != 0) {
      ::waitpid(process_, nullptr, WUNTRACED);
      return;
    }
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
      ::kill(::getpid(), SIGSTOP);
      work();
    }
  }
  ForkedWorker(const ForkedWorker&) = delete;
  ForkedWorker& operator=(const ForkedWorker&) = delete;
  ~ForkedWorker() {
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  void work() const {
    ::kill(process_, SIGCONT);
    ::waitpid(process_, nullptr, WUNTRACED);
  }

 private:
  pid_t process_;
};

std::optional<std::int64_t> sampled(detail::Sampler& sampler, std::uint32_t key) {
  std::vector<detail::Sample> samples;
  sampler.sample(samples);
  return detail::Event{.items = samples.at(0).items}.integer(key);
}

// The sanitizers' own mappings are terabytes, among which no watched page would be the test's.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(MemoryUseSampler, EverySampleHasWhatAWorkerHasAllocatedAndCopiedByThen) {
  constexpr std::size_t part_bytes = 64 << 20;
  const auto filled = [](std::size_t bytes) {
    void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    ::madvise(memory, bytes, MADV_NOHUGEPAGE);
    return static_cast<char*>(std::memset(memory, 1, bytes));
  };
  char* const inherited = filled(4 * part_bytes);
  const ForkedWorker worker([&, next = inherited]() mutable {
    filled(part_bytes);
    std::memset(std::exchange(next, next + part_bytes), 2, part_bytes);
  });
  const auto sampler = detail::make_memory_use_sampler(std::make_shared<detail::TrainingThread>());
  for (int looks = 0; looks < 200; ++looks)
    EXPECT_EQ(sampled(*sampler, HostMemoryKey::children_kib), std::nullopt);
  for (int turn = 1; turn <= 4; ++turn) {
    worker.work();
    EXPECT_NEAR(static_cast<double>(sampled(*sampler, HostMemoryKey::children_kib).value_or(0)),
                turn * 2.0 * part_bytes / 1024, 8 * 1024);
  }
  ::munmap(inherited, 4 * part_bytes);
}
#endif

// It has no lists of children, no RssAnon and no page maps.
TEST(MemoryUseSampler, UnderGvisorALeakShowsAndAMappedFileDoesNot) {
  const TempDir root;
  const auto sampler =
      detail::make_memory_use_sampler(std::make_shared<detail::TrainingThread>(), root.path());
  const auto with = [&](std::int64_t resident_kib, std::int64_t data_kib, std::uint32_t key) {
    for (const auto& [process, parent] : {std::pair("self", 0), {"7", ::getpid()}, {"8", 0}}) {
      write_file(root / "proc" / process / "status",
                 fmt::format("PPid:\t{}\nVmRSS:\t{} kB\nVmData:\t{} kB\n", parent,
                             300'000'000 + resident_kib, 400'000'000 + data_kib));
    }
    return sampled(*sampler, key);
  };
  EXPECT_EQ(with(0, 0, HostMemoryKey::own_kib), 300'000'000);
  EXPECT_EQ(with(900, 0, HostMemoryKey::children_kib), std::nullopt);
  EXPECT_EQ(with(950, 50, HostMemoryKey::children_kib), 50);
  EXPECT_EQ(with(950, 50, HostMemoryKey::own_kib), 300'000'050);
  EXPECT_EQ(with(950, 50, HostMemoryKey::copies_unknown), 1);
}

}  // namespace
}  // namespace stepwatch::test
