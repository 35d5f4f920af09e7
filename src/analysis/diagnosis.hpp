// Why a run is slow or broken.
#pragma once

#include "analysis/finding.hpp"
#include "analysis/table.hpp"

namespace stepwatch::detail {

/// `nonfinite` and `hang` first, then the costliest. A healthy run has none.
std::vector<Finding> diagnose(const RunTable& table);

}  // namespace stepwatch::detail
