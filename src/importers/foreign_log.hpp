// Logs that other programs wrote: event files, JSON Lines, tables and console output.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stepwatch/load.hpp"
#include "support/errors.hpp"

namespace stepwatch::detail {

/// The user's overrides. Each is empty unless given.
struct ForeignOptions {
  std::string step_key{};
  std::string time_key{};
  std::string time_unit{};
};

/// What one rank logged, with replayed steps superseded.
struct ForeignRank {
  int rank = 0;
  /// Dates are Unix seconds. Other values are in the unit that their key first had.
  std::map<std::string, Series> series{};
  /// Seconds per unit, for the keys whose values came with a unit of time or were dates.
  std::map<std::string, double> unit_s{};
  /// An event file's own clock, in Unix seconds.
  Series wall_times{};
  /// The first step after each restart, in order. Time that spans one is no step's.
  std::vector<std::int64_t> restarts{};
};

struct ForeignLog {
  enum class Format { tensorboard, jsonl, table, console };

  Format format = Format::tensorboard;
  std::string name{};                ///< What messages call it.
  std::vector<ForeignRank> ranks{};  ///< At least one, in rank order, each with points.
};

/// "tensorboard", "jsonl", "table" or "console".
std::string_view format_name(ForeignLog::Format format);

/// Reads a file, or the one run in a directory tree, with the reader that its content calls for.
/// Throws std::system_error if it cannot be opened, and ReadError if it cannot be understood.
ForeignLog read_foreign_log(const std::filesystem::path& path, const ForeignOptions& options,
                            const Warn& warn);

/// The same for the content of one file.
ForeignLog parse_foreign_log(std::string_view bytes, const std::string& name,
                             const ForeignOptions& options, const Warn& warn);

/// The first rank's series under their own keys, and the others' under "rank_N/<key>".
std::map<std::string, Series> all_series(ForeignLog log);

}  // namespace stepwatch::detail
