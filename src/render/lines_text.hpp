// Lines of named numbers as CSV or JSON Lines.
#pragma once

#include "analysis/lines.hpp"
#include "render/stream.hpp"

namespace stepwatch::detail {

/// Hands over the same lines each time it is called.
using LineSource = std::function<void(const TakeLine&)>;

/// Reads the lines twice, first for the header. No cell is one that a spreadsheet would run.
void write_csv(const LineSource& source, const Write& write);
void write_json_lines(const LineSource& source, const Write& write);

}  // namespace stepwatch::detail
