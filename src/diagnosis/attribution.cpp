#include "diagnosis/attribution.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "metrics/statistics.hpp"

namespace stepwatch::detail {
namespace {

constexpr double least_explained = 0.6;
constexpr std::size_t most_marks = 500;

std::string what_to_instrument(const DiagnosisContext& context) {
  if (!context.run.wall) return "Record the run with stepwatch to see the phase and the rank.";
  const StepTable& table = context.run.across_ranks();
  std::vector<std::string> missing;
  if (!table.find_phase("data")) missing.emplace_back("the loader (run.data)");
  if (!table.find_phase("forward") && !context.run.uses_jax)
    missing.emplace_back("\"forward\" (stepwatch.torch.time_forward)");
  if (table.ranks() > 1 && !table.find_phase("sync")) {
    missing.emplace_back("the wait for other ranks (run.phase(\"sync\"))");
  }
  if (missing.empty()) return "No timed phase accounts for it: time the rest with run.phase().";
  return fmt::format("No timed phase accounts for it: time {}.", fmt::join(missing, " and "));
}

}  // namespace

std::string Attribution::where() const {
  if (phase().empty()) return rank ? fmt::format(", on rank {}", *rank) : "";
  return fmt::format(", in \"{}\"{}", phase(), rank ? fmt::format(" on rank {}", *rank) : "");
}

std::string Attribution::advice(const DiagnosisContext& context, std::string_view otherwise) const {
  // An evaluation outside a phase may stall in its own loader as well.
  const std::string_view unmarked =
      context.run.wall && context.run.pauses.empty()
          ? " If it is an evaluation or a save, put it in run.phase(\"eval\") or \"checkpoint\"."
          : "";
  if (phase() == "data") {
    return fmt::format(
        "Look at what the loader does then, such as opening a shard, starting an epoch or running "
        "out of prefetched batches. More workers or a deeper prefetch can hide it.{}",
        unmarked);
  }
  if (!phase().empty()) return fmt::format("Profile \"{}\" in those steps. {}", phase(), otherwise);
  return fmt::format("{}{} {}", otherwise, unmarked, what_to_instrument(context));
}

Attribution attribute(DiagnosisContext& context, std::span<const std::size_t> slow, double cost_s,
                      std::size_t first, std::size_t last) {
  UnexplainedTime& unexplained = context.steps;
  for (Column* column : unexplained.suspects()) {
    double others_s = 0;
    double others = 0;
    auto next = std::ranges::lower_bound(slow, first);
    for (std::size_t i = first; i < last; ++i) {
      if (next != slow.end() && *next == i) {
        ++next;
      } else {
        others_s += column->rows[i].top;
        ++others;
      }
    }
    if (others == 0) return {};
    Attribution found{column, others_s / others};
    double explained_s = 0;
    for (const std::size_t i : slow) explained_s += column->rows[i].top - found.usual_s;
    if (explained_s < least_explained * cost_s) continue;
    // Between two ranks, the one that is longer in "backward" may just be waiting there.
    if (context.compares_ranks(unexplained) &&
        (column->name != "backward" || unexplained.ranks() > 2)) {
      found.rank = leading_rank(unexplained, *column, slow, cost_s);
    }
    return found;
  }
  return {};
}

std::optional<int> leading_rank(const StepTable& table, const Column& column,
                                std::span<const std::size_t> rows, double amount) {
  std::vector<double> leads(table.rank_steps.size());
  for (const std::size_t i : rows) {
    const Row row = table.rows[i];
    const Spread spread = column.rows[i];
    if (spread.rank < 0 || row.ranks < 2 || (column.kind == Column::Kind::own && row.paused))
      continue;
    leads[spread.rank] += row.over_steps(spread.top - spread.second);
  }
  if (leads.size() < 2) return std::nullopt;
  const auto best = std::ranges::max_element(leads);
  if (*best - nth_largest(leads, 1) < amount / 2) return std::nullopt;
  return static_cast<int>(best - leads.begin());
}

std::vector<std::size_t> all_rows(const StepTable& table) {
  std::vector<std::size_t> rows(table.rows.size());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

std::vector<std::int64_t> steps_of(const StepTable& table, std::span<const std::size_t> rows) {
  std::vector<std::int64_t> steps;
  for (std::size_t i = 0; i < rows.size(); i += rows.size() / most_marks + 1) {
    steps.push_back(table.rows[rows[i]].step);
  }
  return steps;
}

std::string steps_in(const Row& row) {
  return row.steps == 1 ? fmt::format("step {}", row.step)
                        : fmt::format("steps {} to {}", row.first_step(), row.step);
}

}  // namespace stepwatch::detail
