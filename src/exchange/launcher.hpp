// This process's place in its job, as the launcher's environment variables tell it.
#pragma once

#include <optional>

#include "stepwatch/exchange.hpp"

namespace stepwatch::detail {

/// From torchrun's, MPI's or Slurm's variables, in that order.
std::optional<Placement> launcher_placement();

}  // namespace stepwatch::detail
