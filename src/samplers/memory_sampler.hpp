// Samples the host's and the device's memory, at most once a second.
#pragma once

#include <vector>

#include "metrics/event.hpp"
#include "stepwatch/options.hpp"
#include "support/errors.hpp"
#include "support/thread.hpp"

namespace stepwatch::detail {

/// The device's probe may block, so it runs on a thread of its own and its answer comes later.
class MemorySampler {
 public:
  using Probe = decltype(Options::device_memory);

  explicit MemorySampler(Warn warn) : warn_(std::move(warn)) {}

  /// Any thread may call these.
  void set_probe(Probe probe);
  void stop();
  bool finished() const { return tasks_.finished(); }

  /// The worker's: the items of a `memory` event, or none if there is no news.
  std::vector<Item> sample(RealTime now);

 private:
  struct Shared {
    std::mutex mutex;
    std::shared_ptr<Probe> probe;
    std::optional<DeviceMemory> answer;
  };
  void ask();

  Warn warn_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  TaskThread tasks_{"sw-memory", 1};
  RealTime next_at_;
};

}  // namespace stepwatch::detail
