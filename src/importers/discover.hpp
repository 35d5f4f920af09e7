// Which files of a directory tree make up a run.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <vector>

#include "importers/input.hpp"

namespace stepwatch::detail::foreign {

struct RunFiles {
  bool are_events = false;
  /// Each rank's event files in the order of their names, or its one text file.
  std::map<int, std::vector<std::filesystem::path>> ranks{};
};

bool has_event_file_name(const std::filesystem::path& path);

/// The one run at or below `root`. Fails if there is none, or with a list if there are several.
/// `is_log` tells a log from any other text file.
RunFiles find_run(const std::filesystem::path& root,
                  const std::function<bool(const std::filesystem::path&)>& is_log,
                  const Source& source);

}  // namespace stepwatch::detail::foreign
