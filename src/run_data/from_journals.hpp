// Fills a run table from a run's journals, be the run finished, crashed or still going.
#pragma once

#include <filesystem>

#include "run_data/run_data.hpp"
#include "support/errors.hpp"

namespace stepwatch::detail {

RunData from_journals(const std::filesystem::path& dir, const Warn& warn);

/// Adds the curves of the run's extras and logged values, which takes another pass over rank 0's
/// journals. It takes the first few each of steps, phases and `log`.
void add_extra_curves(RunData& table, const std::filesystem::path& dir);

}  // namespace stepwatch::detail
