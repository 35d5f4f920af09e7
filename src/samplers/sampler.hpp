// A source of samples, such as the memory in use.
#pragma once

#include <string>
#include <vector>

#include "metrics/event.hpp"
#include "support/thread.hpp"

namespace stepwatch::detail {

/// An event that owns its parts. The worker gives it its time.
struct Sample {
  Event::Kind kind;
  std::vector<Item> items{};
};

class Sampler {
 public:
  struct Schedule {
    const char* what;  ///< For a warning: "device memory".
    RealClock::duration period;
    /// If `sample` may block or take Python's lock, the name of a thread of its own to call it on.
    const char* thread = nullptr;
  };

  virtual ~Sampler() = default;
  virtual Schedule schedule() const = 0;
  /// Appends what it has found, if anything. If it throws, it is warned of and not called again.
  virtual void sample(std::vector<Sample>& out) = 0;
};

}  // namespace stepwatch::detail
