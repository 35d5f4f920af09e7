// One rank's share of one attempt, summed from its steps or from its interval summaries.
#pragma once

#include <set>

#include "run_data/run_data.hpp"
#include "run_data/step_table_builder.hpp"

namespace stepwatch::detail {

struct RankShare {
  RankTotals totals;
  WallTime wall;
  Work work;
  Work timed_work;
  Nonfinite nonfinite;
  std::int64_t dropped_steps = 0;
  std::optional<double> peak_flops;  ///< Of all its devices.
};

/// Sums a rank's steps. Those from `superseded_from` on only count as lost time.
class RankAccumulator {
 public:
  RankAccumulator(int rank, std::int64_t superseded_from, const Names& phases,
                  StepTableBuilder& table);

  void add(const Step& step);
  /// Notes a loss that is not finite in a phase that stands.
  void add(const Span& span);
  /// Takes the rank's own count of its work so far, which covers any damage to its journal.
  void heal(const Work& work);
  /// `tail` is the time after the last step.
  RankShare finish(const Step& tail, std::optional<double> flops_per_token);

 private:
  struct PhaseBook {
    std::int64_t pause_ns = 0;
    std::int64_t timed_ns = 0;
    bool seen = false;  // In a timed step, so the members below are set.
    bool sync = false;
    std::optional<std::size_t> column;
  };

  PhaseBook& book_of(std::uint32_t phase);
  void settle();
  void add_pauses(const Step& step);
  void add_timed(const Step& step);

  std::int64_t superseded_from_;
  const Names& phases_;
  StepTableBuilder& table_;
  RankShare share_;
  Work unsettled_;  // Of timed steps, and not yet in either of the share's sums.
  std::vector<PhaseBook> books_;
  bool superseded_ = false;
  bool fetches_ = false;
  std::int64_t previous_end_ns_ = 0;
  std::int64_t previous_uncertainty_ns_ = 0;
  std::int64_t step_ns_ = 0;
  std::int64_t data_ns_ = 0;
  std::int64_t warmup_ns_ = 0;
  std::int64_t lost_ns_ = 0;
  // Over the timed steps.
  std::int64_t train_ns_ = 0;
  std::int64_t pause_ns_ = 0;
  std::int64_t wait_ns_ = 0;
  std::int64_t stall_ns_ = 0;
  std::int64_t gc_ns_ = 0;
};

/// Adds one interval to its rank's share and to the grid. A summary does not say which of its
/// phases pause, so `pauses` lists those of the user's that are known to.
void add_interval(const Summary& summary, std::int64_t superseded_from, const Names& phases,
                  const std::set<std::string>& pauses, RankShare& share, StepTableBuilder& table);

}  // namespace stepwatch::detail
