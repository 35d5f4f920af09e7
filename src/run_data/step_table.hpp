// Timed steps in order, with what the ranks did in each reduced to a few numbers. Its size grows
// with steps plus ranks, never with their product.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

/// One timed step, or a stretch of them of which only the mean is known.
struct Row {
  std::int64_t step = 0;  ///< The last one.
  std::int64_t steps = 1;
  double time_s = 0;        ///< The job's mean step time.
  float uncertainty_s = 0;  ///< How far `time_s` may be off.
  float batch = 0;          ///< The job's, per step, in the grid's `unit`. 0 if not known.
  std::int32_t attempt = 0;
  std::int32_t ranks = 1;  ///< How many reported it.
  bool paused = false;     ///< Some rank paused just before or in it.

  std::int64_t first_step() const { return step - steps + 1; }
  /// An amount per step, over all the steps of this row.
  double over_steps(double amount) const { return amount * static_cast<double>(steps); }
};

/// One quantity in one row, per step, across the ranks. A rank that lacks it counts as 0.
struct Spread {
  float top = 0;
  float second = 0;
  float mean = 0;
  std::int32_t rank = -1;  ///< Of `top`.
};

/// One rank's sum of a quantity: in all, and by stretch of the run.
struct RankSum {
  double total = 0;
  std::vector<float> bins{};
};

struct Column {
  enum class Kind : std::uint8_t {
    data,     ///< The stall.
    gc,       ///< As far as the device can have waited for it.
    compile,  ///< On the host.
    own,      ///< Step time less the phase "sync". Its bins lack waits for others' pauses too.
    load,     ///< Work given to the device: FLOPs, padded tokens, tokens or samples.
    phase,    ///< Any other phase that does not pause.
  };

  Kind kind = Kind::phase;
  std::string name{};
  std::vector<Spread> rows{};
  std::vector<RankSum> ranks{};
  double squares = 0;   ///< Σ value², over rows and ranks.
  double products = 0;  ///< Σ value × load, likewise.

  /// Whether a user would know it as a phase.
  bool is_phase() const { return kind == Kind::data || kind == Kind::phase; }
};

struct StepTable {
  std::vector<Row> rows;        ///< By rising step.
  std::vector<Column> columns;  ///< Only those that some rank has. None in a foreign log.

  /// How many steps each rank has, in the bins of every RankSum.
  std::vector<RankSum> rank_steps;
  /// "tokens", or "samples" in a run that counts no tokens.
  std::string unit = "tokens";
  std::int64_t first_bin_step = 0;
  std::int64_t steps_per_bin = 1;

  const Column* find(Column::Kind kind) const;
  const Column* find_phase(std::string_view name) const;
  std::int64_t timed_steps() const;
  double train_s() const;
  /// How many ranks have steps here.
  int ranks() const;
};

}  // namespace stepwatch::detail
