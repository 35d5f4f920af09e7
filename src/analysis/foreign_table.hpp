// The run table of a log that another program wrote.
#pragma once

#include "analysis/table.hpp"
#include "formats/foreign/log.hpp"

namespace stepwatch::detail {

/// Step times are those of the lowest rank that has any. `options` overrides their source.
RunTable table_from_foreign_log(ForeignLog log, const ForeignOptions& options, const Warn& warn);

}  // namespace stepwatch::detail
