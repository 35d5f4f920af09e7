#include "model.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace byte_lm {
namespace {

constexpr std::size_t vocabulary = 256;
constexpr std::size_t embedding_width = 16;
constexpr std::size_t input_width = context_bytes * embedding_width;
constexpr std::size_t hidden_width = 96;

/// An affine map, stored from `offset` as a row of weights for each input, then a row of biases.
struct Layer {
  std::size_t offset;
  std::size_t inputs;
  std::size_t outputs;

  constexpr std::size_t row(std::size_t input) const { return offset + input * outputs; }
  constexpr std::size_t end() const { return row(inputs + 1); }

  void forward(const float* weights, const float* x, float* y) const {
    std::copy_n(weights + row(inputs), outputs, y);
    for (std::size_t i = 0; i < inputs; ++i) {
      for (std::size_t o = 0; o < outputs; ++o) y[o] += x[i] * weights[row(i) + o];
    }
  }

  /// From the gradient `dy` of the outputs, sets `dx` and adds to that of the weights.
  void backward(const float* weights, const float* x, const float* dy, float* dx,
                float* gradient) const {
    for (std::size_t o = 0; o < outputs; ++o) gradient[row(inputs) + o] += dy[o];
    for (std::size_t i = 0; i < inputs; ++i) {
      float sum = 0;
      for (std::size_t o = 0; o < outputs; ++o) sum += dy[o] * weights[row(i) + o];
      dx[i] = sum;
      for (std::size_t o = 0; o < outputs; ++o) gradient[row(i) + o] += x[i] * dy[o];
    }
  }
};

// The weights are one vector: the embeddings, then each layer.
constexpr Layer hidden_layer{vocabulary * embedding_width, input_width, hidden_width};
constexpr Layer output_layer{hidden_layer.end(), hidden_width, vocabulary};

struct Activations {
  std::array<float, input_width> input;
  std::array<float, hidden_width> hidden;
  std::array<float, vocabulary> output;
};

/// Fills `a`, leaving probabilities in `a.output`, and returns the example's loss.
double forward(const float* weights, const Example& example, Activations& a) {
  for (std::size_t i = 0; i < context_bytes; ++i) {
    std::copy_n(weights + example.context[i] * embedding_width, embedding_width,
                &a.input[i * embedding_width]);
  }
  hidden_layer.forward(weights, a.input.data(), a.hidden.data());
  for (float& unit : a.hidden) unit = std::max(unit, 0.0F);
  output_layer.forward(weights, a.hidden.data(), a.output.data());

  const float largest = std::ranges::max(a.output);
  const float logit = a.output[example.next] - largest;
  float total = 0;
  for (float& value : a.output) {
    value = std::exp(value - largest);
    total += value;
  }
  for (float& value : a.output) value /= total;
  return std::log(total) - logit;
}

void backward(const float* weights, const Example& example, const Activations& a, float* gradient) {
  Activations d{};
  d.output = a.output;
  d.output[example.next] -= 1;
  output_layer.backward(weights, a.hidden.data(), d.output.data(), d.hidden.data(), gradient);
  for (std::size_t i = 0; i < hidden_width; ++i) {
    if (a.hidden[i] <= 0) d.hidden[i] = 0;
  }
  hidden_layer.backward(weights, a.input.data(), d.hidden.data(), d.input.data(), gradient);
  for (std::size_t i = 0; i < input_width; ++i) {
    const std::size_t byte = example.context[i / embedding_width];
    gradient[byte * embedding_width + i % embedding_width] += d.input[i];
  }
}

}  // namespace

Model::Model()
    : weights(output_layer.end()),
      gradient(weights.size()),
      first_moment(weights.size()),
      second_moment(weights.size()) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.1F);
  for (float& weight : weights) weight = normal(random);
}

double Model::loss_sum(std::span<const Example> batch) const {
  Activations activations{};
  double sum = 0;
  for (const Example& example : batch) sum += forward(weights.data(), example, activations);
  return sum;
}

double Model::backpropagate(std::span<const Example> batch) {
  std::ranges::fill(gradient, 0.0F);
  Activations activations{};
  double sum = 0;
  for (const Example& example : batch) {
    sum += forward(weights.data(), example, activations);
    backward(weights.data(), example, activations, gradient.data());
  }
  return sum;
}

void Model::update(std::int64_t step, double learning_rate) {
  constexpr float beta1 = 0.9F;
  constexpr float beta2 = 0.99F;
  // Moments of unused weights would decay into denormal numbers, on which processors are slow.
  constexpr float tiny = 1e-15F;
  const auto rate = static_cast<float>(learning_rate * std::sqrt(1 - std::pow(beta2, step)) /
                                       (1 - std::pow(beta1, step)));
  const auto decay = static_cast<float>(1 - 0.3 * learning_rate);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const float g = std::abs(gradient[i]) < tiny ? tiny : gradient[i];
    first_moment[i] = beta1 * first_moment[i] + (1 - beta1) * g;
    second_moment[i] = beta2 * second_moment[i] + (1 - beta2) * g * g;
    weights[i] *= decay;
    weights[i] -= rate * first_moment[i] / (std::sqrt(second_moment[i]) + 1e-4F);
  }
}

double Model::flops_per_example() { return 6.0 * (output_layer.end() - hidden_layer.offset); }

}  // namespace byte_lm
