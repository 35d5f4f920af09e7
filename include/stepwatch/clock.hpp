// The run's source of time.
#pragma once

#include <chrono>

namespace stepwatch {

/// Replaces std::chrono::steady_clock, for tests and simulations. Any thread may call it.
class Clock {
 public:
  virtual ~Clock() = default;

  /// Time since any fixed origin. It must never go back.
  virtual std::chrono::nanoseconds now() const = 0;
};

}  // namespace stepwatch
