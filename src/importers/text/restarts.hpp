// Why the steps of a text log go backwards, and what follows from it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "importers/text/rows.hpp"

namespace stepwatch::detail::foreign {

/// A row that has a step.
struct Moment {
  const Rows::Row* row = nullptr;
  std::int64_t step = 0;
  std::optional<double> epoch{};
  bool leads = false;  ///< It is one of the training loop's regular rows.
  bool late = false;   ///< It came after later steps, and so replaces nothing.
};

/// Takes one rank's moments in the order of the file. Steps that start again each epoch are
/// numbered on, replayed steps are removed, and late or shuffled rows move to their place.
/// Returns the first step after each restart.
std::vector<std::int64_t> put_in_step_order(std::vector<Moment>& moments, const Source& source);

}  // namespace stepwatch::detail::foreign
