// Fills a run table from a run's journals, be the run finished, crashed or still going.
#pragma once

#include <filesystem>

#include "analysis/table.hpp"
#include "support/errors.hpp"

namespace stepwatch::detail {

RunTable table_from_journals(const std::filesystem::path& dir, const Warn& warn);

}  // namespace stepwatch::detail
