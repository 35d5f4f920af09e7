// Rebuilds records and states from journals, through the same books as the live run.
#pragma once

#include <functional>
#include <optional>

#include "journal/run_directory.hpp"
#include "journal/state.hpp"

namespace stepwatch::detail {

/// Hands over the records of one journal in the order in which its sinks got them, and returns
/// the attempt's first step if it has one.
std::optional<std::int64_t> replay_records(JournalReader& reader,
                                           const std::function<void(const Record&)>& take);

/// For each attempt, the step from which later attempts supersede it, or the largest number.
std::vector<std::int64_t> superseded_from(const std::vector<Attempt>& attempts);

/// Hands over the records of a run that no later attempt supersedes, attempt by attempt.
void read_records(const std::filesystem::path& dir, const Warn& warn,
                  const std::function<void(const Record&)>& take);

/// The state that the run in `dir` had at `step`, as far as its journals tell. Histories are
/// rank 0's, and begin with the attempt that did that step.
SavedState state_from_journals(const std::filesystem::path& dir, std::int64_t step);

}  // namespace stepwatch::detail
