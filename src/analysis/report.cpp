#include "analysis/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/diagnosis.hpp"
#include "analysis/words.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t fewest_rows_to_judge = 10;

std::optional<StepTimes> step_times(const Grid& grid) {
  const auto steps = static_cast<double>(grid.timed_steps());
  if (steps <= 0) return std::nullopt;
  std::vector<std::pair<double, std::int64_t>> times;
  times.reserve(grid.rows.size());
  for (const Row& row : grid.rows) times.emplace_back(row.time_s, row.steps);

  // A selection by weight. Each call leaves the values below its result behind for good.
  auto first = times.begin();
  double below = 0;
  const auto percentile = [&](double percent) {
    const double wanted = std::ceil(steps * percent / 100);
    for (auto last = times.end(); last - first > 1;) {
      const auto middle = first + (last - first) / 2;
      std::nth_element(first, middle, last,
                       [](const auto& a, const auto& b) { return a.first < b.first; });
      double lower = below;
      for (auto time = first; time != middle; ++time) lower += static_cast<double>(time->second);
      if (lower >= wanted) {
        last = middle;
      } else {
        first = middle;
        below = lower;
      }
    }
    return first->first;
  };
  return StepTimes{grid.train_s() / steps, percentile(50), percentile(90), percentile(99),
                   percentile(100)};
}

std::string way_to_time_ranks(const RunTable& table) {
  return table.uses_jax ? "the phase \"sync\""
                        : "the phase \"forward\" (stepwatch.torch.time_forward) or \"sync\"";
}

std::vector<std::string> notes_on(const RunTable& table) {
  std::vector<std::string> notes;
  if (!table.timing.empty()) notes.push_back(table.timing);
  if (!table.wall) {
    if (!table.by_step.rows.empty()) {
      notes.emplace_back(
          "This log shows only step times, which may include pauses. It cannot tell data stalls, "
          "slow ranks or goodput.");
    }
    return notes;
  }
  const int journalled = table.by_step.ranks();
  const auto known = std::ssize(table.by_rank);
  if (known > journalled && journalled > 0) {
    notes.push_back(fmt::format("{} had no journal here, so rank 0's interval summaries were used.",
                                counted(known - journalled, "rank")));
  }
  const auto behind = [&](const RankTotals& rank) {
    return rank.host.empty() && rank.last_step < table.last_step;
  };
  if (table.open_since_unix_s && std::ranges::any_of(table.by_rank, behind)) {
    notes.emplace_back("The totals lack those ranks' steps since their last interval.");
  }
  if (known < table.ranks && table.steps > 0) {
    notes.push_back(fmt::format("Nothing is known of {} of the {}.", table.ranks - known,
                                counted(table.ranks, "rank")));
  }
  if (table.dropped_steps > 0) {
    notes.push_back(fmt::format("{} went unrecorded, through a full queue or a damaged journal.",
                                counted(table.dropped_steps, "step")));
  }
  if (table.wall->lost > 0 || table.wall->down > 0) {
    notes.emplace_back(
        "\"down\" is the time between attempts, and \"lost\" that of the steps which a later "
        "attempt did again.");
  }
  if (table.by_step.rows.empty()) return notes;
  if (!table.synchronised) {
    notes.emplace_back(
        "No step had a loss or a JAX array, so these may be times of dispatch and not of work: "
        "pass the loss, or any result as wait=.");
  }
  const Grid& grid = table.across_ranks();
  if (grid.find(Column::Kind::data) == nullptr) {
    notes.emplace_back(
        "No fetch was timed, so a slow loader would count as step time: wrap it in run.data().");
  }
  if (table.ranks > 1 && !grid.find_phase("forward") && !grid.find_phase("sync")) {
    notes.push_back("A slow device would not show: time " + way_to_time_ranks(table) + ".");
  }
  return notes;
}

std::string failure_in(const RunTable& table) {
  if (!table.ending.failed()) return "";
  return fmt::format("The run failed after step {} ({}{}). ", table.last_step, table.ending.error,
                     table.ranks > 1 ? fmt::format(" on rank {}", table.ending.rank) : "");
}

std::string verdict_on(const Report& report) {
  if (!report.findings.empty()) {
    const auto more = std::ssize(report.findings) - 1;
    return report.findings.front().verdict +
           (more > 0 ? fmt::format(" {} below.", counted(more, "more finding")) : "");
  }
  if (report.table.steps == 0) return "No step has finished.";
  if (!report.step_s) return "No step was timed, so nothing can be said of speed.";
  const std::string pace = "Steps take " + human_duration(report.step_s->mean) + " on average";
  if (report.table.by_step.rows.size() < fewest_rows_to_judge)
    return pace + ", but are too few to judge.";
  if (report.goodput && *report.goodput < 0.5) {
    auto parts = report.table.wall->parts();
    std::erase_if(parts, [](const auto& part) { return part.first == "step"; });
    const auto [name, time_s] =
        std::ranges::max(parts, {}, [](const auto& part) { return part.second; });
    return fmt::format("{}, but {} of the wall time is \"{}\".", pace,
                       percent(time_s / report.table.wall->total()), printable(name));
  }
  return (report.table.ending.failed() ? "" : "No problem found. ") + pace + ".";
}

}  // namespace

Report make_report(RunTable table, Now now) {
  Report report{std::move(table)};
  const RunTable& run = report.table;
  if (run.wall) {
    const auto heard = run.open_since_unix_s;
    report.state = run.ending.state();
    if (heard && !run.ending.failed()) report.state = "interrupted";
    if (heard && now.may_be_live(*heard)) report.state = "running";
    if (run.wall->total() > 0) report.goodput = run.wall->step / run.wall->total();
  }
  report.step_s = step_times(run.by_step);
  report.findings = diagnose(run);
  report.verdict = failure_in(run) + verdict_on(report);
  report.notes = notes_on(run);
  return report;
}

}  // namespace stepwatch::detail
