// Reading curves back.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch {

/// The points of one key, in step order.
struct Series {
  std::vector<std::int64_t> steps{};
  std::vector<double> values{};
};

/// Every point of a run or a foreign log, with replayed steps superseded. Damage that can be
/// skipped goes to `on_warning`, by default standard error. Throws std::system_error if the path
/// cannot be opened, and std::runtime_error if it holds nothing readable.
std::map<std::string, Series> load(const std::filesystem::path& path,
                                   const std::function<void(std::string_view)>& on_warning = {});

}  // namespace stepwatch
