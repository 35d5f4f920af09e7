// From rows to series: which key is the step, whose row it is, and what a restart superseded.
#pragma once

#include <vector>

#include "importers/foreign_log.hpp"
#include "importers/text/rows.hpp"

namespace stepwatch::detail::foreign {

/// Fails if no key numbers the steps. Rows without a step are to be expected in console output
/// only, and are warned of elsewhere.
std::vector<ForeignRank> assemble(const Rows& rows, ForeignLog::Format format,
                                  const ForeignOptions& options);

}  // namespace stepwatch::detail::foreign
