// The data behind the charts of a report's page, at a size that does not grow with the run.
#pragma once

#include "report/report.hpp"

namespace stepwatch::detail {

/// The lowest and the highest point of each of `buckets` stretches, so that no spike is lost.
/// Values that are not finite are left out.
Series downsampled(const Series& series, std::size_t buckets);

/// A JSON object for the page's script.
std::string charts_json(const Report& report);

}  // namespace stepwatch::detail
