// Which phase and rank some slow steps are due to, as far as the evidence tells.
#pragma once

#include "diagnosis/context.hpp"

namespace stepwatch::detail {

struct Attribution {
  Column* column = nullptr;  ///< Null if none accounts for the time.
  double usual_s = 0;        ///< What that column takes in other steps.
  std::optional<int> rank{};

  /// The phase's name, or nothing.
  std::string phase() const { return column && column->is_phase() ? column->name : ""; }
  /// ", in \"data\" on rank 2", or as much of it as is known.
  std::string where() const;
  /// What to do about the phase or the rank; else `otherwise`, and what to instrument.
  std::string advice(const DiagnosisContext& context, std::string_view otherwise) const;
};

/// `slow` lists rows of `context.steps` in order, which together took `cost_s` too long. They are
/// compared with the other rows from `first` up to `last`.
Attribution attribute(DiagnosisContext& context, std::span<const std::size_t> slow, double cost_s,
                      std::size_t first, std::size_t last);

/// The rank that is ahead of all others in a column by half of `amount` or more, over `rows`.
std::optional<int> leading_rank(const StepTable& table, const Column& column,
                                std::span<const std::size_t> rows, double amount);

/// 0, 1, ... for every row of `table`.
std::vector<std::size_t> all_rows(const StepTable& table);
/// The last step of each of `rows`, for up to a chart's worth of them.
std::vector<std::int64_t> steps_of(const StepTable& table, std::span<const std::size_t> rows);
/// "step 39", or "steps 31 to 40" for a longer row.
std::string steps_in(const Row& row);

/// What to do about a slow loader.
inline constexpr std::string_view loader_advice =
    "Add loader workers, prefetch more batches, or move decoding and tokenising offline.";

}  // namespace stepwatch::detail
