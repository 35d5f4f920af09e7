// Reads the journals of one attempt, one after another.
#pragma once

#include "journal/run_directory.hpp"
#include "run_data/rank_accumulator.hpp"

namespace stepwatch::detail {

/// What all the attempts of a run add to.
struct RunBuilders {
  StepTableBuilder steps;
  StepTableBuilder intervals;
  /// The values of each phase, by its name and the step before it.
  std::map<std::string, std::map<std::int64_t, ValueSums>> phases;
  /// Some rank's journal is missing, so rank 0's summaries are read.
  bool use_summaries = false;
};

struct AttemptShare {
  std::map<int, RankShare> ranks;
  std::vector<RecordedHang> hangs;
  std::optional<Resume> base;
  Ending ending;  ///< Of the rank that an exception ended first.
  bool has_completions = false;
  // Means over the ranks that have a journal.
  std::int64_t begin_unix_ns = 0;
  std::int64_t end_unix_ns = 0;
  /// When a rank that did not close was last heard of.
  std::optional<double> open_since_unix_s;
};

/// Steps from `superseded_from` on count only as lost time.
AttemptShare read_attempt(const Attempt& attempt, std::int64_t superseded_from,
                          RunBuilders& builders, const Warn& warn);

}  // namespace stepwatch::detail
