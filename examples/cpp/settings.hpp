// The command line.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace byte_lm {

struct Settings {
  std::filesystem::path dir = "runs/byte_lm";
  std::filesystem::path text;
  std::int64_t steps = 1500;
  std::int64_t log_every = 100;
  std::int64_t eval_every = 500;
  std::chrono::milliseconds slow_loader{0};
  bool resume = false;
};

/// Returns nothing once it has answered --help. Throws std::invalid_argument on a wrong argument.
std::optional<Settings> parse_settings(int argc, char** argv);

}  // namespace byte_lm
