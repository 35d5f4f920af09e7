// The release that these headers belong to.
#pragma once

#include <string_view>

namespace stepwatch {

inline constexpr std::string_view version = "0.1.0";

}  // namespace stepwatch
