#include "run_data/step_table_builder.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <utility>
#include "run_data/pause_wait.hpp"

namespace stepwatch::detail {
namespace {

double load_of(const Work& work) {
  if (work.has_flops) return work.flops.value();
  return static_cast<double>(work.unpriced.given ? work.unpriced.sum : work.samples.sum);
}

void halve_bins(std::vector<RankSum>& ranks) {
  for (RankSum& rank : ranks) {
    for (std::size_t i = 0; i < rank.bins.size(); ++i) {
      const float amount = std::exchange(rank.bins[i], 0);
      rank.bins[i / 2] += amount;
    }
  }
}

void make_room(std::vector<RankSum>& ranks, std::size_t rank) {
  ranks.resize(std::max(ranks.size(), rank + 1));
  ranks[rank].bins.resize(StepTableBuilder::max_bins);
}

void leave_waits_out_of_bins(std::vector<RankSum>& own, std::vector<RankSum> pauses) {
  pauses.resize(own.size());
  for (std::size_t bin = 0; bin < StepTableBuilder::max_bins; ++bin) {
    const auto time_of = [&](std::size_t rank) {
      const auto in = [&](const RankSum& sum) { return sum.bins.empty() ? 0 : sum.bins[bin]; };
      return RankTime{in(own[rank]), in(pauses[rank])};
    };
    RankTime lead;
    for (std::size_t rank = 0; rank < own.size(); ++rank) {
      if (time_of(rank).pause_s > lead.pause_s) lead = time_of(rank);
    }
    for (std::size_t rank = 0; rank < own.size(); ++rank) {
      const double waited_s = pause_wait_s(time_of(rank), lead);
      if (waited_s > 0) own[rank].bins[bin] -= static_cast<float>(waited_s);
    }
  }
}

void add_point(Series& series, std::int64_t step, double value) {
  series.steps.push_back(step);
  series.values.push_back(value);
}

}  // namespace

StepTableBuilder::StepTableBuilder() {
  using enum Column::Kind;
  columns_ = {{data, "data"}, {gc, "gc"}, {compile, "compile"}, {own, "own"}, {load, "load"}};
}

void StepTableBuilder::begin_attempt(std::int64_t attempt, const Job& job) {
  attempt_ = static_cast<std::int32_t>(attempt);
  jobs_[attempt_] = job;
  several_ranks_ = job.world_size > 1;
}

void StepTableBuilder::expect_rows(std::size_t count) { sums_.reserve(count); }

std::optional<std::size_t> StepTableBuilder::phase_column(const std::string& name) {
  const std::size_t first = column(Column::Kind::phase);
  for (std::size_t i = first; i < columns_.size(); ++i) {
    if (columns_[i].name == name) return i;
  }
  if (columns_.size() >= first + max_phase_columns && !builtin_pause(name)) return std::nullopt;
  columns_.push_back({Column::Kind::phase, name});
  return columns_.size() - 1;
}

void StepTableBuilder::add(const Sample& sample) {
  row_ = row_of(sample.step);
  Sums& sums = sums_[row_];
  sums.loss += sample.sums->loss.value();
  sums.weight += sample.sums->weight.value();
  sums.nats += static_cast<float>(sample.sums->nats.value());
  sums.bytes += static_cast<float>(sample.sums->nat_bytes.value());
  if (sample.timed_steps <= 0) return;

  const auto steps = static_cast<double>(sample.timed_steps);
  rank_ = sample.rank;
  bin_ = bin_of(sample.step);
  per_step_ = sample.timed_steps == 1 ? 1 : 1 / steps;
  const double scale = 1e-9 * per_step_;
  const double time_s = static_cast<double>(sample.time_ns) * scale;
  const double pause_s = static_cast<double>(sample.pause_ns) * scale;
  sums.wall_s += time_s + pause_s;
  sums.pause_s = std::max(sums.pause_s, pause_s);
  sums.shortest_s = std::min(sums.shortest_s, time_s);
  sums.uncertainty_s = std::max(
      sums.uncertainty_s, static_cast<float>(static_cast<double>(sample.uncertainty_ns) * scale));
  const auto per_step = [&](const Count& count) {
    return static_cast<float>(static_cast<double>(count.known().value_or(0)) * per_step_);
  };
  sums.tokens += per_step(sample.timed_work->tokens);
  sums.samples += per_step(sample.timed_work->samples);
  has_tokens_ |= sample.timed_work->tokens.given;
  sums.steps = std::max(sums.steps, static_cast<std::int32_t>(sample.timed_steps));
  ++sums.ranks;
  add_to_rank(rank_steps_, steps);
  if (sample.pause_ns > 0) add_to_rank(rank_pauses_, seconds(sample.pause_ns));

  const double load = load_of(*sample.timed_work);
  load_ = load * per_step_;
  if (load > 0 && several_ranks_) add_value(columns_[column(Column::Kind::load)], load);
}

std::size_t StepTableBuilder::row_of(std::int64_t step) {
  if (row_ + 1 < sums_.size() && sums_[row_ + 1].step == step) return row_ + 1;
  if (sorted_ == sums_.size() && (sums_.empty() || sums_.back().step < step)) {
    ++sorted_;
  } else {
    const auto sorted = std::span(sums_).first(sorted_);
    const auto found = std::ranges::lower_bound(sorted, step, {}, &Sums::step);
    if (found != sorted.end() && found->step == step) return found - sorted.begin();
    const auto [stray, added] = strays_.emplace(step, sums_.size());
    if (!added) return stray->second;
  }
  sums_.push_back({.step = step, .attempt = attempt_});
  return sums_.size() - 1;
}

// The run's length is not known ahead, so bins double in width whenever they run out.
std::size_t StepTableBuilder::bin_of(std::int64_t step) {
  if (!first_bin_step_) first_bin_step_ = step;
  const auto offset = static_cast<std::size_t>(std::max<std::int64_t>(step - *first_bin_step_, 0));
  for (; offset >> bin_shift_ >= max_bins; ++bin_shift_) {
    halve_bins(rank_steps_);
    halve_bins(rank_pauses_);
    for (Column& column : columns_) halve_bins(column.ranks);
  }
  return offset >> bin_shift_;
}

void StepTableBuilder::add_value(Column& column, double amount) {
  if (row_ >= column.rows.size()) [[unlikely]] {
    column.rows.reserve(sums_.capacity());
    column.rows.resize(std::min(row_ + 1024, sums_.capacity()));
  }
  const double value = amount * per_step_;
  const auto narrow = static_cast<float>(value);
  Spread& spread = column.rows[row_];
  spread.mean += narrow;
  spread.second = std::max(spread.second, std::min(spread.top, narrow));
  if (narrow > spread.top) {
    spread.top = narrow;
    spread.rank = rank_;
  }
  column.squares += value * value;
  column.products += value * load_;
  add_to_rank(column.ranks, amount);
}

inline void StepTableBuilder::add_to_rank(std::vector<RankSum>& ranks, double amount) const {
  if (rank_ >= std::ssize(ranks) || ranks[rank_].bins.empty()) [[unlikely]]
    make_room(ranks, rank_);
  RankSum& sum = ranks[rank_];
  sum.total += amount;
  sum.bins[bin_] += static_cast<float>(amount);
}

// One rank's pause pauses the job, so it is taken from the step of the ranks that waited. Ranks
// that did not wait bound the result from below.
Row StepTableBuilder::to_row(const Sums& sums) const {
  const Job& job = jobs_.at(sums.attempt);
  const bool global = job.counts == Counts::global;
  const int replicas = global ? sums.ranks : job.model_parallel_size;
  const float batch = has_tokens_ ? sums.tokens : sums.samples;
  const bool counted = global || sums.ranks == job.world_size;
  return {.step = sums.step,
          .steps = sums.steps,
          .time_s = std::max({sums.wall_s / sums.ranks - sums.pause_s, sums.shortest_s, 0.0}),
          .uncertainty_s = sums.uncertainty_s,
          .batch = counted ? batch / static_cast<float>(replicas) : 0,
          .attempt = sums.attempt,
          .ranks = sums.ranks,
          .paused = sums.pause_s > 0};
}

StepTable StepTableBuilder::finish(std::map<std::string, Series>& curves) {
  std::vector<std::size_t> order(sums_.size());
  std::iota(order.begin(), order.end(), 0);
  if (!strays_.empty()) std::ranges::sort(order, {}, [&](std::size_t i) { return sums_[i].step; });

  Series loss;
  Series bpb;
  for (Series* series : {&loss, &bpb}) {
    series->steps.reserve(order.size());
    series->values.reserve(order.size());
  }
  for (const std::size_t i : order) {
    const Sums& sums = sums_[i];
    if (sums.weight > 0) add_point(loss, sums.step, sums.loss / sums.weight);
    if (sums.bytes > 0) add_point(bpb, sums.step, sums.nats / (std::numbers::ln2 * sums.bytes));
  }
  if (!loss.steps.empty()) curves["loss"] = std::move(loss);
  if (!bpb.steps.empty()) curves["bpb"] = std::move(bpb);

  if (std::ranges::count(columns_, "sync", &Column::name) == 0) {  // Else the waits are in that.
    leave_waits_out_of_bins(columns_[column(Column::Kind::own)].ranks, std::move(rank_pauses_));
  }

  StepTable table;
  std::erase_if(order, [&](std::size_t i) { return sums_[i].ranks == 0; });
  table.rows.reserve(order.size());
  for (const std::size_t i : order) table.rows.push_back(to_row(sums_[i]));
  for (Column& column : columns_) {
    if (column.rows.empty()) continue;
    column.rows.resize(sums_.size());
    column.ranks.resize(rank_steps_.size());
    // In step order no row moves to a later place, so they can be closed up where they are.
    const std::vector<Spread> copy = strays_.empty() ? std::vector<Spread>() : column.rows;
    const std::vector<Spread>& from = strays_.empty() ? column.rows : copy;
    for (std::size_t i = 0; i < order.size(); ++i) {
      column.rows[i] = from[order[i]];
      column.rows[i].mean /= static_cast<float>(table.rows[i].ranks);
    }
    column.rows.resize(order.size());
    table.columns.push_back(std::move(column));
  }
  if (!has_tokens_) table.unit = "samples";
  table.rank_steps = std::move(rank_steps_);
  table.first_bin_step = first_bin_step_.value_or(0);
  table.steps_per_bin = static_cast<std::int64_t>(std::uint64_t{1} << bin_shift_);
  sums_ = {};
  return table;
}

}  // namespace stepwatch::detail
