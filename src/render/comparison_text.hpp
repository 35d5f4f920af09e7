// A comparison for a terminal, and for programs.
#pragma once

#include "analysis/comparison.hpp"
#include "render/terminal.hpp"

namespace stepwatch::detail {

std::string comparison_text(const Comparison& comparison, const Screen& screen);
/// One line of JSON.
std::string comparison_json(const Comparison& comparison);

}  // namespace stepwatch::detail
