// A sink's file, and the bytes that have not reached it yet.
#pragma once

#include <string>
#include <utility>

#include "support/file.hpp"

namespace stepwatch::detail {

/// A write that fails half way is resumed at the same byte, so the file never has a hole.
class BufferedFile {
 public:
  static constexpr std::size_t limit_bytes = std::size_t{4} << 20;

  explicit BufferedFile(File file) : file_(std::move(file)) {}

  /// Where to append a record. Throws if the buffer is full and cannot be written out.
  std::string& room() {
    if (pending_.size() >= limit_bytes) flush();
    return pending_;
  }
  /// Where to append something small that must not be lost, however full the buffer is.
  std::string& pending() { return pending_; }
  void flush() { file_.drain(pending_); }

 private:
  File file_;
  std::string pending_;
};

}  // namespace stepwatch::detail
