// A report for programs.
#pragma once

#include "report/report.hpp"

namespace stepwatch::detail {

/// One line of JSON.
std::string report_json(const Report& report);

}  // namespace stepwatch::detail
