// The training loop, for one process or many.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include <stepwatch/exchange.hpp>

#include "settings.hpp"

namespace byte_lm {

/// This process's part in a data-parallel job. The defaults describe a process on its own.
struct Job {
  int rank = 0;
  int world_size = 1;
  /// Replaces a vector with its sum over all ranks.
  std::function<void(std::span<float>)> all_reduce{};
  /// How the ranks' telemetry reaches rank 0.
  std::shared_ptr<stepwatch::Exchange> exchange{};
};

void train(const Settings& settings, const Job& job);

}  // namespace byte_lm
