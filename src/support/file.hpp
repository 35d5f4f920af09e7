// A file descriptor with the few operations that this project needs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace stepwatch::detail {

/// Throws std::system_error for `errno`, as "<path>: <action>: <cause>".
[[noreturn]] void throw_errno(const std::filesystem::path& path, std::string_view action);

/// Writes until all is written or an error leaves `errno` set, and returns how much was written.
/// A closed pipe is such an error and raises no signal.
std::size_t write_some(int descriptor, std::string_view bytes);

/// Creates a directory and its parents. Throws std::system_error with a message that names it.
void make_directories(const std::filesystem::path& path);

/// When a file was last written, or 0 if that cannot be told.
double modified_unix_s(const std::filesystem::path& path);

/// Every failure throws std::system_error with a message that names the file.
class File {
 public:
  enum class Mode { read, append, create_new, replace };

  File(std::filesystem::path path, Mode mode);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  std::uint64_t size() const;
  /// Fills `buffer` from `offset` on. It reads less only at the end of the file.
  std::size_t read_at(std::uint64_t offset, std::span<char> buffer) const;
  std::string read_all() const;
  /// Writes `bytes` and empties it. On failure what was not written stays, for another try.
  void drain(std::string& bytes);

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace stepwatch::detail
