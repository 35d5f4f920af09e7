#include "analysis/diagnosis.hpp"

#include <algorithm>

#include "analysis/findings/finders.hpp"

namespace stepwatch::detail {

std::vector<Finding> diagnose(const RunTable& table) {
  Inquiry inquiry(table);
  // The most specific cause goes first, and leaves the others only what it does not explain.
  find_nonfinite(inquiry);
  find_hang(inquiry);
  find_recompile(inquiry);
  find_gc(inquiry);
  if (!inquiry.by_interval()) find_periodic(inquiry);
  find_imbalance(inquiry);
  find_straggler(inquiry);
  // Here the steps have only some ranks, so a rhythm in them could not name the rank behind it.
  if (inquiry.by_interval()) find_periodic(inquiry);
  find_shift(inquiry);
  find_input_bound(inquiry);
  find_spike(inquiry);
  find_pause_heavy(inquiry);

  std::ranges::stable_sort(inquiry.findings, std::greater(), [](const Finding& finding) {
    return std::tuple(finding.kind == "nonfinite", finding.kind == "hang", finding.cost_s);
  });
  return std::move(inquiry.findings);
}

}  // namespace stepwatch::detail
