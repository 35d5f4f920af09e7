// A language model that predicts each byte from the few before it, and its optimiser.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace byte_lm {

inline constexpr std::size_t context_bytes = 6;

struct Example {
  std::array<std::uint8_t, context_bytes> context;
  std::uint8_t next;
};

/// Byte embeddings, one hidden layer of rectified units, and a softmax over the 256 bytes.
struct Model {
  /// Random weights, the same in every process.
  Model();

  /// The cross-entropy of `batch`, summed, in nats.
  double loss_sum(std::span<const Example> batch) const;
  /// As `loss_sum`, and leaves the gradient of that sum in `gradient`.
  double backpropagate(std::span<const Example> batch);
  /// One AdamW update from `gradient`. Steps count from 1.
  void update(std::int64_t step, double learning_rate);
  /// The arithmetic of one example, forward and backward.
  static double flops_per_example();

  std::vector<float> weights;
  std::vector<float> gradient;
  std::vector<float> first_moment;
  std::vector<float> second_moment;
};

}  // namespace byte_lm
