// A value that a device or another thread is still computing.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "stepwatch/record.hpp"

namespace stepwatch {

/// Work in flight that yields zero or more numbers. A background thread polls it, reads it and
/// lets go of it. An exception from any method marks its values as failed.
class Pending {
 public:
  virtual ~Pending() = default;

  /// Whether the work is done. It must not block.
  virtual bool ready() = 0;
  /// One of the numbers, once ready. Work that is only waited for is never asked.
  virtual Number value(std::size_t index) = 0;
  /// When the work was done, on the run's clock, if that is known better than by polling. Any
  /// time before the value was given, such as 0, means that it was ready by then.
  virtual std::optional<std::chrono::nanoseconds> ready_at() { return std::nullopt; }
};

}  // namespace stepwatch
