// Quantiles, and figures printed beside their targets.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <string_view>
#include <vector>

namespace stepwatch::bench {

inline double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples[static_cast<std::size_t>(fraction * static_cast<double>(samples.size() - 1))];
}

inline double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Targets {
 public:
  void at_most(std::string_view what, double found, double limit) {
    missed_ |= !(found <= limit);
    fmt::print("{:<58} {:>9.4g}  target <= {:<6g} {}\n", what, found, limit,
               found <= limit ? "met" : "MISSED");
  }
  int exit_status() const { return missed_ ? 1 : 0; }

 private:
  bool missed_ = false;
};

}  // namespace stepwatch::bench
