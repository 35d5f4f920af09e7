// A device that keeps running out of data. A wait that its queued work hides costs nothing.
#include <fmt/format.h>

#include "analysis/blame.hpp"
#include "analysis/findings/finders.hpp"
#include "analysis/statistics.hpp"
#include "analysis/words.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {

void find_input_bound(Inquiry& inquiry) {
  constexpr double least_stall_share = 0.04;
  Evidence& evidence = inquiry.ranks();
  const Column* column = evidence.column(Column::Kind::data);
  if (column == nullptr || evidence.timed_steps() <= std::int64_t{most_spikes}) return;

  std::vector<double> stalls(evidence.rows.size());
  for (std::size_t i = 0; i < stalls.size(); ++i) {
    const Row& row = evidence.rows[i];
    const double stall_s = column->rows[i].top;
    if (stall_s > row.uncertainty_s) stalls[i] = row.over_steps(stall_s);
  }
  const double cost_s = sum_of(stalls);
  if (!inquiry.matters(cost_s, least_stall_share) ||
      !inquiry.matters(sum_of(without_peaks(stalls, most_spikes)))) {
    return;
  }
  for (std::size_t i = 0; i < stalls.size(); ++i) {
    inquiry.explain(evidence, i, stalls[i] / static_cast<double>(evidence.rows[i].steps));
  }

  const auto steps = static_cast<double>(evidence.timed_steps());
  inquiry.findings.push_back(
      {.kind = "input_bound",
       .cost_s = cost_s,
       .phase = "data",
       .verdict = fmt::format("Waiting for data costs {}.", inquiry.share_of(cost_s)),
       .text = fmt::format("The device has nothing to do for {} of each {} step while the host "
                           "fetches data{}.",
                           human_duration(cost_s / steps),
                           human_duration(inquiry.table.across_ranks().train_s() / steps),
                           evidence.ranks() > 1 ? ", and no one rank accounts for that" : ""),
       .advice = std::string(loader_advice)});
}

}  // namespace stepwatch::detail
