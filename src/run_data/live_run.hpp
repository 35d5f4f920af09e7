// Follows the latest attempt of a run, reading only what has been added since the last look.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "metrics/summary.hpp"
#include "run_data/ending.hpp"
#include "support/errors.hpp"

namespace stepwatch::detail {

/// What one rank is doing, and its means over its latest steps.
struct LiveRank {
  int rank = 0;
  std::string host{};
  std::int64_t step = 0;  ///< The last that is done.
  /// The innermost open phase, "step" outside any, "closed" or the error that ended it.
  /// Empty without its journal.
  std::string phase{};
  std::optional<double> phase_s{};  ///< How long it had been there when last heard of.
  double heard_unix_s = 0;
  bool closed = false;
  Ending ending{};
  bool hung = false;
  std::optional<double> step_s{};
  double pause_s = 0;
  std::optional<double> stall_s{};
  std::optional<double> throughput{};
  std::string_view unit{};  ///< Of `throughput`, per second: "tokens", else "samples".
  double loss_sum = 0;
  double loss_weight = 0;
};

struct RunStatus {
  std::int64_t attempt = 0;
  int world_size = 1;
  std::optional<std::int64_t> total_steps{};
  std::vector<LiveRank> ranks{};        ///< At least one.
  std::vector<double> recent_step_s{};  ///< The first rank's, oldest first.
  std::optional<double> throughput{};   ///< The job's, in its ranks' `unit`.
  std::optional<double> loss{};
  bool finished = false;
};

class LiveRun {
 public:
  LiveRun(std::filesystem::path dir, Warn warn);
  ~LiveRun();

  /// Throws ReadError if no journal can be read.
  RunStatus update();

 private:
  class Follower;

  void find_journals();

  std::filesystem::path dir_;
  Warn warn_;
  std::ptrdiff_t files_seen_ = -1;
  std::int64_t attempt_ = -1;
  std::map<int, std::unique_ptr<Follower>> followers_;
};

}  // namespace stepwatch::detail
