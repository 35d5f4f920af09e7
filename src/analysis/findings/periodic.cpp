// Steps that are slow at a fixed distance.
#include <fmt/format.h>

#include "analysis/blame.hpp"
#include "analysis/findings/finders.hpp"
#include "analysis/rhythm.hpp"
#include "analysis/statistics.hpp"
#include "analysis/words.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

constexpr int most_rhythms = 3;

// A phase timed on the host can be long while the device, and so the step, goes on as ever.
bool lengthens_steps(const Grid& grid, const Rhythm& rhythm) {
  double beats_s = 0;
  for (const std::size_t i : rhythm.rows) beats_s += grid.rows[i].time_s;
  const auto beats = static_cast<double>(rhythm.rows.size());
  const double others_s =
      (grid.train_s() - beats_s) / (static_cast<double>(grid.rows.size()) - beats);
  return beats_s / beats - others_s >= rhythm.usual_excess / 5;
}

// Where timers were not synchronised, this is what a host does that runs ahead and then waits.
bool is_catching_up(const Inquiry& inquiry, const Rhythm& rhythm, double cost_s) {
  return !inquiry.table.synchronised && (rhythm.period <= 3 || inquiry.matters(cost_s, 0.5));
}

// Looks in a column, or with none in the step time, and returns whether it explained anything.
bool find_one_period(Inquiry& inquiry, const Column* column) {
  Evidence& steps = inquiry.steps;
  std::vector<double> values(steps.rows.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = column != nullptr ? column->rows[i].top : steps.rows[i].time_s;
  }
  const double least_s = least_share * inquiry.train_s;
  if (column != nullptr && sum_of(values) < least_s) return false;
  const auto rhythm = find_rhythm(steps.rows, std::move(values), least_s);
  if (!rhythm) return false;
  if (column != nullptr && column->name != "data" && !lengthens_steps(steps, *rhythm)) return false;

  double cost_s = 0;
  for (std::size_t i = 0; i < rhythm->rows.size(); ++i) {
    cost_s += steps.rows[rhythm->rows[i]].over_steps(rhythm->excess[i]);
  }
  const Blame cause = blame(inquiry, rhythm->rows, cost_s, 0, steps.rows.size());
  for (std::size_t i = 0; i < rhythm->rows.size(); ++i) {
    const std::size_t row = rhythm->rows[i];
    if (cause.column != nullptr) inquiry.clear(steps, *cause.column, row, rhythm->excess[i]);
    inquiry.explain(steps, row, rhythm->excess[i]);
  }
  if (is_catching_up(inquiry, *rhythm, cost_s)) return true;

  const Row& first = steps.rows[rhythm->rows.front()];
  inquiry.findings.push_back(
      {.kind = "periodic",
       .cost_s = cost_s,
       .rank = cause.rank,
       .phase = cause.phase(),
       .step = first.step,
       .period = rhythm->period,
       .verdict = fmt::format("A stall every {} steps{}{} costs {}.", rhythm->period, cause.where(),
                              cause.where().empty() ? "" : ",", inquiry.share_of(cost_s)),
       .text = fmt::format("Every {} steps, starting at {}, about {} is lost{}: {} in all.",
                           rhythm->period, steps_in(first),
                           human_duration(first.over_steps(rhythm->usual_excess)), cause.where(),
                           counted(std::ssize(rhythm->rows), "time")),
       .advice = cause.advice(
           inquiry, fmt::format("Look for work done every {} steps, such as logging, evaluation or "
                                "saving, and do it less often or in the background.",
                                rhythm->period)),
       .marks = steps_of(steps, rhythm->rows)});
  return true;
}

}  // namespace

void find_periodic(Inquiry& inquiry) {
  // A phase shows a rhythm that the noise of the whole step would hide.
  std::vector<const Column*> places;
  for (const Column* column : inquiry.steps.suspects()) {
    if (column->is_phase()) places.push_back(column);
  }
  places.push_back(nullptr);
  for (const Column* column : places) {
    for (int found = 0; found < most_rhythms && find_one_period(inquiry, column); ++found) {
    }
  }
}

}  // namespace stepwatch::detail
