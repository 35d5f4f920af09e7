// Keeps the secrets in URLs out of files and messages.
#pragma once

#include <string>
#include <string_view>

namespace stepwatch::detail {

/// `text` with each URL's "user:password@" removed, and "***" as the value of each query parameter
/// that is named like a secret. JSON stays JSON.
std::string without_credentials(std::string_view text);

}  // namespace stepwatch::detail
