// Makes sure that one process at a time writes a rank of a run.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

#include "support/file.hpp"

namespace stepwatch::detail {

/// A POSIX record lock: it ends with its process, and a forked child does not inherit it.
class RankLock {
 public:
  /// Throws std::system_error if the rank is being written or `dir` cannot be.
  RankLock(const std::filesystem::path& dir, int rank);
  RankLock(const RankLock&) = delete;
  RankLock& operator=(const RankLock&) = delete;
  ~RankLock();

 private:
  std::filesystem::path path_;
  std::optional<File> file_;
};

/// A number that changes in a forked child, and never in the parent.
const std::atomic<int>& fork_generation();

}  // namespace stepwatch::detail
