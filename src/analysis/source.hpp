// Chooses the reader for a path.
#pragma once

#include <filesystem>

#include "analysis/table.hpp"
#include "formats/foreign/log.hpp"
#include "support/errors.hpp"

namespace stepwatch::detail {

/// How to read a path.
struct ReadOptions {
  Warn warn{};
  ForeignOptions foreign{};
};

/// Throws ReadError or std::system_error, with one line that names the path and the cause.
RunTable read_table(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace stepwatch::detail
