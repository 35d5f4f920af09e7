// A loss that is NaN or infinite.
#include <fmt/format.h>

#include <cmath>

#include "diagnosis/findings/finders.hpp"
#include "support/formatting.hpp"

namespace stepwatch::detail {
namespace {

// A foreign log keeps such values in its curves. One curve is enough: the others would repeat it.
Nonfinite nonfinite_in_curves(const RunData& run) {
  Nonfinite earliest;
  for (const std::string& name : run.curves_named("loss")) {
    const Series& series = run.curves.at(name);
    Nonfinite found;
    for (std::size_t i = 0; i < series.values.size(); ++i) {
      if (std::isfinite(series.values[i])) continue;
      found.add({.count = 1, .first_step = series.steps[i], .last_step = series.steps[i]});
    }
    // A loss that is finite only later, such as the best so far, was just not known yet.
    const bool placeholder = found.count < std::ssize(series.steps) && found.count > 0 &&
                             found.last_step == series.steps[found.count - 1];
    if (found.count == 0 || placeholder) continue;
    if (earliest.count == 0 || found.first_step < earliest.first_step) earliest = found;
  }
  return earliest;
}

}  // namespace

void find_nonfinite(DiagnosisContext& context) {
  const RunData& run = context.run;
  const Nonfinite found = run.wall ? run.nonfinite : nonfinite_in_curves(run);
  if (found.count == 0) return;

  Finding finding{.kind = "nonfinite", .phase = found.phase, .step = found.first_step};
  if (run.wall && run.ranks > 1 && found.ranks_at_first == 1) finding.rank = found.first_rank;
  // No more steps were spoilt than there were such losses.
  const auto [first, last] = context.steps.rows_of(found.first_step, found.last_step);
  const std::size_t spoilt = std::min(last - first, static_cast<std::size_t>(found.count));
  for (std::size_t i = first; i < first + spoilt && found.phase.empty(); ++i) {
    finding.cost_s += context.steps.rows[i].time_s;
  }
  finding.verdict = fmt::format("The loss was not finite at step {}.", found.first_step);
  finding.text = fmt::format(
      "The loss{} was NaN or infinite {}, first at step {}{}{}.",
      found.phase.empty() ? "" : " in \"" + found.phase + '"', counted(found.count, "time"),
      found.first_step, finding.rank ? fmt::format(" on rank {}", *finding.rank) : "",
      found.last_step > found.first_step ? fmt::format(" and last at step {}", found.last_step)
                                         : "");
  finding.advice =
      "Check that step's batch, the learning rate, gradient clipping and loss scaling. If the loss "
      "did not recover, resume from a checkpoint before it.";
  finding.marks = {found.first_step};
  context.findings.push_back(std::move(finding));
}

}  // namespace stepwatch::detail
