#include "stepwatch/flops.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>
#include <string>

namespace stepwatch {
namespace {

struct Peak {
  std::string_view model;
  std::string_view variant;  // Another word that the name must have, or "".
  double tflops;
};

// Dense BF16 rates, as listed by torchtitan. The first match wins.
constexpr auto peaks = std::to_array<Peak>({
    {"a100", "", 312},    {"rtx a6000", "", 154.85}, {"h100", "pcie", 756}, {"h100", "nvl", 835},
    {"h100", "", 989},    {"h200", "nvl", 835},      {"h200", "", 989},     {"h20", "", 148},
    {"b200", "", 2250},   {"gb200", "", 2500},       {"l40s", "", 362},     {"mi250x", "", 191.5},
    {"mi300x", "", 1300}, {"mi325x", "", 1300},      {"mi355x", "", 2500},  {"tpu v4 lite", "", 0},
    {"tpu v4", "", 275},  {"tpu v5 lite", "", 197},  {"tpu v5e", "", 197},  {"tpu v5p", "", 459},
    {"tpu v5", "", 459},  {"tpu v6 lite", "", 918},  {"tpu v6e", "", 918},
});

// Lower case, with one space before and after each word.
std::string spaced_words(std::string_view name) {
  std::string words = " ";
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isalnum(byte) != 0) {
      words += static_cast<char>(std::tolower(byte));
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words + ' ';
}

}  // namespace

double transformer_flops_per_token(std::int64_t parameters, std::int64_t layers, std::int64_t width,
                                   std::int64_t sequence_length) {
  if (std::min({parameters, layers, width, sequence_length}) < 0) {
    throw std::invalid_argument("parameters, layers, width and sequence_length cannot be negative");
  }
  return 6 * static_cast<double>(parameters) + 12 * static_cast<double>(layers) *
                                                   static_cast<double>(width) *
                                                   static_cast<double>(sequence_length);
}

std::optional<double> peak_flops(std::string_view device_name) {
  const std::string words = spaced_words(device_name);
  const auto has = [&](std::string_view part) {
    return part.empty() || words.find(" " + std::string(part) + " ") != std::string::npos;
  };
  // A MIG slice has its card's name and a fraction of its rate.
  if (has("mig")) return std::nullopt;
  for (const Peak& peak : peaks) {
    if (!has(peak.model) || !has(peak.variant)) continue;
    return peak.tflops > 0 ? std::optional(peak.tflops * 1e12) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace stepwatch
