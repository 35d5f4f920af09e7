#include "run_data/rank_accumulator.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::detail {
namespace {

Nonfinite nonfinite_of(const ValueSums& sums, int rank) {
  return {.count = sums.nonfinite,
          .first_step = sums.nonfinite_step,
          .first_rank = rank,
          .last_step = sums.nonfinite_step};
}

}  // namespace

RankAccumulator::RankAccumulator(int rank, std::int64_t superseded_from, const Names& phases,
                                 StepTableBuilder& table)
    : superseded_from_(superseded_from), phases_(phases), table_(table) {
  share_.totals.rank = rank;
}

void RankAccumulator::add(const Step& step) {
  // Pauses belong to the step before them: the checkpoint that a resume starts from is not lost.
  add_pauses(step);
  superseded_ = step.number >= superseded_from_;
  if (superseded_) {
    lost_ns_ += step.time_ns;
    return;
  }
  RankTotals& totals = share_.totals;
  const bool timed = step.kind == Step::Kind::timed;
  totals.steps += step.kind == Step::Kind::dropped ? step.dropped_steps : 1;
  totals.last_step = step.number;
  share_.dropped_steps += step.dropped_steps;
  (timed ? unsettled_ : share_.work).add(step.sums.work);
  if (step.sums.nonfinite > 0) share_.nonfinite.add(nonfinite_of(step.sums, totals.rank));
  if (step.kind == Step::Kind::warmup) {
    warmup_ns_ += step.time_ns;
  } else {
    step_ns_ += step.time_ns - step.stall_ns;
    data_ns_ += step.stall_ns;
  }
  if (step.kind != Step::Kind::dropped) {
    table_.add({.rank = totals.rank,
                .step = step.number,
                .timed_steps = timed ? 1 : 0,
                .time_ns = step.time_ns,
                .pause_ns = step.pause_ns,
                .uncertainty_ns = std::max(step.uncertainty_ns, previous_uncertainty_ns_),
                .timed_work = &step.sums.work,
                .sums = &step.sums});
  }
  if (timed) add_timed(step);
  previous_end_ns_ = step.end_ns;
  previous_uncertainty_ns_ = step.uncertainty_ns;
}

void RankAccumulator::add(const Span& span) {
  if (span.sums->nonfinite == 0) return;
  Nonfinite found = nonfinite_of(*span.sums, share_.totals.rank);
  found.phase = phases_.text(span.name);
  share_.nonfinite.add(found);
}

void RankAccumulator::heal(const Work& work) {
  settle();
  share_.work = work;
}

void RankAccumulator::settle() {
  share_.work.add(unsettled_);
  share_.timed_work.add(std::exchange(unsettled_, {}));
}

void RankAccumulator::add_pauses(const Step& step) {
  if (step.pause_ns == 0) return;
  if (superseded_) {
    lost_ns_ += step.pause_ns;
    return;
  }
  for (const PhaseTime& time : step.phases) {
    if (time.pause) book_of(time.name).pause_ns += time.time_ns;
  }
}

void RankAccumulator::add_timed(const Step& step) {
  using enum Column::Kind;
  ++share_.totals.timed_steps;

  train_ns_ += step.time_ns;
  pause_ns_ += step.pause_ns;
  wait_ns_ += step.wait_ns;
  stall_ns_ += step.stall_ns;
  gc_ns_ += step.gc_ns;
  if (step.fetches > 0) {
    fetches_ = true;
    table_.add_time(StepTableBuilder::column(data), step.stall_ns);
  }
  if (step.gc_ns > 0) {
    // While the host is ahead of the device, a collection costs nothing.
    const std::int64_t behind_ns = std::max<std::int64_t>(step.call_ns - previous_end_ns_, 0);
    table_.add_time(StepTableBuilder::column(gc), std::min({step.gc_ns, behind_ns, step.time_ns}));
  }
  if (step.compile_ns > 0) table_.add_time(StepTableBuilder::column(compile), step.compile_ns);

  std::int64_t own_ns = step.time_ns;
  for (const PhaseTime& time : step.phases) {
    if (time.pause) continue;
    PhaseBook& book = book_of(time.name);
    if (!std::exchange(book.seen, true)) {
      book.sync = phases_.text(time.name) == "sync";
      book.column = table_.phase_column(phases_.text(time.name));
    }
    book.timed_ns += time.time_ns;
    if (book.column) table_.add_time(*book.column, time.time_ns);
    if (book.sync) own_ns -= time.time_ns;
  }
  table_.add_time(StepTableBuilder::column(own), std::max<std::int64_t>(own_ns, 0));
}

RankAccumulator::PhaseBook& RankAccumulator::book_of(std::uint32_t phase) {
  if (phase >= books_.size()) books_.resize(phase + 1);
  return books_[phase];
}

RankShare RankAccumulator::finish(const Step& tail, std::optional<double> flops_per_token) {
  add_pauses(tail);
  settle();
  RankTotals& totals = share_.totals;
  if (tail.dropped_steps > 0 && !superseded_) {
    totals.steps += tail.dropped_steps;
    share_.dropped_steps += tail.dropped_steps;
  }
  if (tail.kind == Step::Kind::dropped && !superseded_) share_.work.add(tail.sums.work);
  if (flops_per_token) {
    share_.work.price(*flops_per_token);
    share_.timed_work.price(*flops_per_token);
  }
  totals.tokens = share_.work.tokens;
  totals.samples = share_.work.samples;
  totals.train_s = seconds(train_ns_);
  totals.pause_s = seconds(pause_ns_);
  if (fetches_) totals.wait_s = seconds(wait_ns_);
  totals.stall_s = seconds(stall_ns_);
  totals.gc_s = seconds(gc_ns_);
  share_.wall = {.step = seconds(step_ns_),
                 .data = seconds(data_ns_ + tail.stall_ns),
                 .warmup = seconds(warmup_ns_),
                 .lost = seconds(lost_ns_),
                 .other = seconds(tail.time_ns - tail.stall_ns)};
  for (std::uint32_t id = 0; id < books_.size(); ++id) {
    const PhaseBook& book = books_[id];
    const std::string& name = phases_.text(id);
    if (book.pause_ns > 0) share_.wall.pauses[pause_class(name)] += seconds(book.pause_ns);
    if (book.seen) totals.phase_s[name] += seconds(book.timed_ns);
  }
  return std::move(share_);
}

void add_interval(const Summary& summary, std::int64_t superseded_from, const Names& phases,
                  const std::set<std::string>& pauses, RankShare& share, StepTableBuilder& table) {
  using enum Column::Kind;
  const std::int64_t warmup_ns = summary.warmup_ns.value_or(0);
  if (summary.step >= superseded_from) {
    // An interval's first steps may stand. Their times are not known, so they take an even share.
    const auto lost = static_cast<double>(summary.step - superseded_from + 1);
    const double part = std::min(lost / std::max(static_cast<double>(summary.steps), 1.0), 1.0);
    const double time_s = seconds(summary.train_ns + summary.pause_ns + warmup_ns);
    share.wall.lost += time_s * part;
    share.wall.step += time_s * (1 - part);
    return;
  }
  RankTotals& totals = share.totals;
  totals.rank = summary.rank;
  totals.steps += summary.steps;
  totals.last_step = summary.step;
  totals.tokens = summary.totals.work.tokens;
  totals.samples = summary.totals.work.samples;
  totals.timed_steps += summary.timed_steps;
  totals.train_s += seconds(summary.train_ns);
  totals.pause_s += seconds(summary.pause_ns);
  if (summary.wait_ns) totals.wait_s = totals.wait_s.value_or(0) + seconds(*summary.wait_ns);
  totals.stall_s += seconds(summary.stall_ns);
  share.work = summary.totals.work;
  share.timed_work.add(summary.timed_work);
  share.nonfinite.add(nonfinite_of(summary.sums, summary.rank));
  if (summary.peak_flops) {
    share.peak_flops = *summary.peak_flops * static_cast<double>(summary.devices);
  }
  share.wall.step += seconds(summary.train_ns - summary.stall_ns);
  share.wall.data += seconds(summary.stall_ns);
  share.wall.warmup += seconds(warmup_ns);

  // The sums of phases, collections and compilations include those of the warmup steps.
  const bool timed = summary.timed_steps > 0 && !summary.warmup_ns;
  table.add({.rank = summary.rank,
             .step = summary.step,
             .timed_steps = timed ? summary.timed_steps : 0,
             .time_ns = summary.train_ns,
             .pause_ns = summary.pause_ns,
             .timed_work = &summary.timed_work,
             .sums = &summary.sums});
  std::int64_t own_ns = summary.train_ns;
  for (const PhaseTime& time : summary.phases) {
    const std::string& name = phases.text(time.name);
    if (time.pause || builtin_pause(name).value_or(pauses.contains(name))) {
      share.wall.pauses[pause_class(name)] += seconds(time.time_ns);
      continue;
    }
    totals.phase_s[name] += seconds(time.time_ns);
    if (name == "sync") own_ns -= time.time_ns;
    if (!timed) continue;
    if (const auto column = table.phase_column(name)) table.add_time(*column, time.time_ns);
  }
  totals.gc_s += seconds(summary.gc_ns.value_or(0));
  if (!timed) return;
  table.add_time(StepTableBuilder::column(own), std::max<std::int64_t>(own_ns, 0));
  if (summary.wait_ns) table.add_time(StepTableBuilder::column(data), summary.stall_ns);
  if (summary.gc_ns > 0) table.add_time(StepTableBuilder::column(gc), *summary.gc_ns);
  // A pause may well compile something of its own, which holds up no step.
  if (summary.compile_ns > 0 && summary.pause_ns == 0) {
    table.add_time(StepTableBuilder::column(compile), *summary.compile_ns);
  }
}

}  // namespace stepwatch::detail
