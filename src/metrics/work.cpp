#include "metrics/work.hpp"

namespace stepwatch::detail {

Work Work::unknown() {
  Work work;
  for (const auto count : counts) (work.*count).unknown = true;
  return work;
}

void Work::price(double flops_per_token) {
  if (!unpriced.known()) return;
  flops.add(static_cast<double>(unpriced.sum) * flops_per_token);
  has_flops = true;
  unpriced = {};
}

std::optional<double> Work::known_flops() const {
  if (!has_flops || unpriced.unknown || unpriced.sum != 0) return std::nullopt;
  return flops.value();
}

}  // namespace stepwatch::detail
