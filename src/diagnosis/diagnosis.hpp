// Why a run is slow or broken.
#pragma once

#include "diagnosis/finding.hpp"
#include "run_data/run_data.hpp"

namespace stepwatch::detail {

/// `nonfinite` and `hang` first, then the costliest. A healthy run has none.
std::vector<Finding> diagnose(const RunData& run);

}  // namespace stepwatch::detail
