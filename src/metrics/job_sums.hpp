// Merges the ranks' summaries of one interval or phase into the job's sums.
#pragma once

#include <optional>
#include <span>

#include "metrics/summary.hpp"

namespace stepwatch::detail {

/// The summaries of one interval or phase, all named from one vocabulary.
struct Group {
  std::span<const Summary* const> ranks;   ///< In rank order; at least one.
  std::span<const Totals* const> ended{};  ///< Of the ranks that closed before it.
  bool complete = true;                    ///< No rank that should have reported is missing.
};

struct JobSums {
  /// Counts and weights have replicas counted once. It includes a resumed open interval.
  ValueSums sums;
  Work timed_work;
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t timed_steps = 0;
  std::int64_t unix_ns = 0;
  std::int64_t dropped = 0;
  std::int64_t wall_ns = 0;   ///< The longest rank's.
  std::int64_t train_ns = 0;  ///< That, less the largest pause: one rank's pause stops them all.
  std::int64_t worst_ns = 0;
  std::int64_t devices = 0;
  std::optional<double> peak_flops;  ///< Of all devices together.
  bool whole = true;                 ///< No rank and no step is missing, so rates are true.
  Work total_work;                   ///< Since step 1.
  std::optional<std::int64_t> total_train_ns;
};

JobSums job_sums(const Group& group, const Job& job, const Resume& base);

/// `resume` with its extras numbered as in `to`, which gains the names that it lacks.
Resume renamed(Resume resume, const Vocabulary& from, Vocabulary& to);

/// The state of the job, from every rank's `partial` summary of one step.
Resume resume_from(const Group& group, const Job& job, const Resume& base);

}  // namespace stepwatch::detail
