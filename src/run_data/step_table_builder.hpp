// Folds the ranks' steps into a grid as they stream past, one rank after another or interleaved.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <unordered_map>

#include "metrics/summary.hpp"
#include "run_data/step_table.hpp"
#include "stepwatch/load.hpp"

namespace stepwatch::detail {

class StepTableBuilder {
 public:
  /// Phases past this many are left out of the grid, though not out of a rank's totals.
  static constexpr std::size_t max_phase_columns = 16;
  static constexpr std::size_t max_bins = 128;

  /// What one rank did in one step or interval. Times are sums over its timed steps.
  struct Sample {
    int rank = 0;
    std::int64_t step = 0;
    std::int64_t timed_steps = 0;
    std::int64_t time_ns = 0;
    std::int64_t pause_ns = 0;
    std::int64_t uncertainty_ns = 0;
    const Work* timed_work = nullptr;
    const ValueSums* sums = nullptr;
  };

  StepTableBuilder();

  void begin_attempt(std::int64_t attempt, const Job& job);
  /// Memory that is never used costs nothing, whereas growing by doubling touches twice as much.
  void expect_rows(std::size_t count);

  /// The column of a built-in quantity.
  static std::size_t column(Column::Kind kind) { return static_cast<std::size_t>(kind); }
  /// The column of a phase, if there is room for it.
  std::optional<std::size_t> phase_column(const std::string& name);

  void add(const Sample& sample);
  /// Adds a time to the last sample, which must have timed steps.
  void add_time(std::size_t column, std::int64_t time_ns) {
    add_value(columns_[column], static_cast<double>(time_ns) * 1e-9);
  }

  /// Ends the work, and adds "loss" and "bpb" to `curves`.
  StepTable finish(std::map<std::string, Series>& curves);

 private:
  struct Sums {
    std::int64_t step = 0;
    double wall_s = 0;  // Per step, as are the other times.
    double pause_s = 0;
    double shortest_s = std::numeric_limits<double>::infinity();
    double loss = 0;
    double weight = 0;
    float nats = 0;
    float bytes = 0;
    float tokens = 0;
    float samples = 0;
    float uncertainty_s = 0;
    std::int32_t steps = 0;
    std::int32_t ranks = 0;  // That timed it.
    std::int32_t attempt = 0;
  };

  std::size_t row_of(std::int64_t step);
  std::size_t bin_of(std::int64_t step);
  void add_value(Column& column, double amount);
  void add_to_rank(std::vector<RankSum>& ranks, double amount) const;
  Row to_row(const Sums& sums) const;

  std::vector<Sums> sums_;
  std::size_t sorted_ = 0;                                // So many of `sums_` are in step order;
  std::unordered_map<std::int64_t, std::size_t> strays_;  // these are the rest.
  std::vector<Column> columns_;
  std::vector<RankSum> rank_steps_;
  std::vector<RankSum> rank_pauses_;
  std::map<std::int32_t, Job> jobs_;
  std::int32_t attempt_ = 0;
  std::optional<std::int64_t> first_bin_step_;
  unsigned bin_shift_ = 0;
  bool several_ranks_ = false;
  bool has_tokens_ = false;

  // Of the last sample.
  std::size_t row_ = 0;
  std::size_t bin_ = 0;
  int rank_ = 0;
  double per_step_ = 1;
  double load_ = 0;
};

}  // namespace stepwatch::detail
