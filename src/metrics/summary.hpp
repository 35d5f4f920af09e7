// What one rank knows of an interval or a phase: sums and counts, with nothing divided yet.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "metrics/timeline.hpp"

namespace stepwatch::detail {

/// One rank's sums since its attempt began. Being cumulative, they heal a lost interval.
struct Totals {
  Work work;
  std::int64_t wall_ns = 0;  ///< After warmup, pauses included.
  std::int64_t pause_ns = 0;
};

struct Summary {
  enum class Kind : std::uint8_t {
    interval,
    phase,
    partial,  ///< The open interval as of `step`, for a saved state.
  };

  Kind kind = Kind::interval;
  int rank = 0;
  std::int64_t step = 0;  ///< The last one.
  /// Which interval of the attempt this is, or which phase of this name after `step`; from 0.
  std::int64_t ordinal = 0;
  std::uint32_t phase = 0;
  std::int64_t unix_ns = 0;
  std::int64_t steps = 0;
  std::int64_t dropped = 0;
  bool gapped = false;  ///< Steps are missing or of unknown length, so no rate can be given.
  ValueSums sums;
  Totals totals;

  // These cover the timed steps only. A phase has its whole length in train_ns.
  std::int64_t timed_steps = 0;
  Work timed_work;
  std::int64_t train_ns = 0;
  std::int64_t pause_ns = 0;
  std::int64_t prior_pause_ns = 0;  ///< In the last step before this interval.
  std::int64_t worst_ns = 0;
  std::optional<std::int64_t> wait_ns;  ///< Absent until the first fetch.
  std::int64_t stall_ns = 0;

  std::optional<std::int64_t> warmup_ns;
  std::optional<std::int64_t> gc_ns;  ///< Absent until the first collection.
  std::optional<std::int64_t> compile_ns;
  std::vector<PhaseTime> phases;
  std::array<std::optional<std::int64_t>, MemoryKey::count> memory_bytes;
  std::int64_t devices = 1;
  std::optional<double> peak_flops;
};

/// The whole job as of a step: what an attempt that goes on from there starts with.
struct Resume {
  std::int64_t step = 0;
  Work work;
  std::optional<std::int64_t> train_ns = 0;
  std::int64_t open_steps = 0;
  ValueSums open;  ///< Of the interval that had not ended, with replicas counted once.

  /// A resume of which only the step is known.
  static Resume unknown(std::int64_t step) { return {step, Work::unknown(), std::nullopt, 0, {}}; }
};

inline constexpr int max_world_size = 1 << 20;

/// The options that all ranks of an attempt must share.
struct Job {
  int world_size = 1;
  Counts counts = Counts::rank;
  int model_parallel_size = 1;
  std::int64_t log_every = 10;
  std::int64_t untimed_steps = 1;

  /// Steps with the same index belong to one interval.
  std::int64_t interval_of(std::int64_t step) const { return (step - 1) / log_every; }
};

inline double seconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

}  // namespace stepwatch::detail
