// A directory that lasts as long as a test.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "support/file.hpp"
#include "support/host.hpp"

namespace stepwatch::test {

class TempDir {
 public:
  TempDir() { std::filesystem::create_directories(path_); }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("stepwatch-test-" + std::to_string(detail::random_id()));
};

inline std::string read_file(const std::filesystem::path& path) {
  return detail::File(path, detail::File::Mode::read).read_all();
}

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace stepwatch::test
