// Compilation after the warmup steps.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/blame.hpp"
#include "analysis/findings/finders.hpp"
#include "analysis/statistics.hpp"
#include "analysis/words.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {

void find_recompile(Inquiry& inquiry) {
  constexpr double least_compile_share = 0.005;
  // Ranks mostly compile together, and single steps tell best when.
  Evidence& evidence = inquiry.steps.find(Column::Kind::compile) ? inquiry.steps : inquiry.ranks();
  const Column* column = evidence.column(Column::Kind::compile);
  if (column == nullptr || evidence.rows.empty()) return;

  std::vector<double> plain_times;
  for (std::size_t i = 0; i < evidence.rows.size(); ++i) {
    if (column->rows[i].top == 0) plain_times.push_back(evidence.rows[i].time_s);
  }
  const double usual_s = median(std::move(plain_times));
  const float longest_s = std::ranges::max(column->rows, {}, &Spread::top).top;
  std::vector<std::size_t> rows;
  double compile_s = 0;
  double cost_s = 0;
  for (std::size_t i = 0; i < evidence.rows.size(); ++i) {
    const Row& row = evidence.rows[i];
    const double time_s = column->rows[i].top;
    if (time_s == 0) continue;
    if (time_s >= longest_s / 5) rows.push_back(i);
    compile_s += row.over_steps(time_s);
    // Tracing comes on top of the time reported, and a device with a backlog hides some of it.
    const double held_s = std::min(row.time_s - usual_s, usual_s > 0 ? 4 * time_s : time_s);
    if (held_s <= row.uncertainty_s) continue;
    cost_s += row.over_steps(held_s);
    inquiry.explain(evidence, i, held_s);
  }
  if (rows.empty() || !inquiry.matters(std::max(compile_s, cost_s), least_compile_share)) return;

  const Row& first = evidence.rows[rows.front()];
  Finding finding{.kind = "recompile", .cost_s = cost_s, .step = first.step};
  const std::string when = steps_in(first);
  if (inquiry.compares_ranks(evidence))
    finding.rank = leading_rank(evidence, *column, rows, compile_s);
  finding.marks = steps_of(evidence, rows);
  finding.verdict = fmt::format("The model was compiled again at {}.", when);
  finding.text = fmt::format(
      "Compiling took {} after the warmup{}, at {}{}. It held steps up for {}, {}.",
      human_duration(compile_s), finding.rank ? fmt::format(" on rank {}", *finding.rank) : "",
      when, rows.size() > 1 ? " and " + counted(std::ssize(rows) - 1, "later time") : "",
      human_duration(cost_s), inquiry.share_of(cost_s));
  finding.advice =
      "Keep shapes and static arguments fixed: pad batches to a few sizes, and drop or pad the "
      "last one. JAX_EXPLAIN_CACHE_MISSES=1 or TORCH_LOGS=recompiles says what changed.";
  inquiry.findings.push_back(std::move(finding));
}

}  // namespace stepwatch::detail
