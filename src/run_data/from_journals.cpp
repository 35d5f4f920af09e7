#include "run_data/from_journals.hpp"

#include <algorithm>

#include "journal/replay.hpp"
#include "metrics/figures.hpp"
#include "metrics/job_sums.hpp"
#include "run_data/attempt_reader.hpp"
#include "run_data/pause_wait.hpp"

namespace stepwatch::detail {
namespace {

// The job's work, with data that several ranks report counted once.
Work job_work(const AttemptShare& attempt, const Job& job, Work RankShare::* part) {
  std::vector<Summary> summaries(attempt.ranks.size());
  std::vector<const Summary*> ranks;
  for (const auto& [rank, share] : attempt.ranks) {
    summaries[ranks.size()].totals.work = share.*part;
    ranks.push_back(&summaries[ranks.size()]);
  }
  return job_sums({ranks, {}, std::ssize(ranks) == job.world_size}, job, {}).total_work;
}

void add_totals(RankTotals& sum, const RankTotals& more) {
  sum.rank = more.rank;
  if (!more.host.empty()) sum.host = more.host;
  sum.steps += more.steps;
  sum.last_step = std::max(sum.last_step, more.last_step);
  sum.tokens.add(more.tokens);
  sum.samples.add(more.samples);
  sum.timed_steps += more.timed_steps;
  sum.train_s += more.train_s;
  if (more.wait_s) sum.wait_s = sum.wait_s.value_or(0) + *more.wait_s;
  sum.stall_s += more.stall_s;
  sum.gc_s += more.gc_s;
  for (const auto& [name, time_s] : more.phase_s) sum.phase_s[name] += time_s;
}

void add_pause_costs(std::map<std::string, PauseCost>& costs, const AttemptShare& attempt) {
  struct Longest {
    double top_s = 0;
    double second_s = 0;
    int rank = 0;
  };
  std::map<std::string, Longest> phases;
  for (const auto& [rank, share] : attempt.ranks) {
    for (const auto& [name, time_s] : share.wall.pauses) {
      Longest& longest = phases[name];
      longest.second_s = std::max(longest.second_s, std::min(longest.top_s, time_s));
      if (time_s > longest.top_s) longest = {time_s, longest.second_s, rank};
    }
  }
  for (const auto& [name, longest] : phases) {
    PauseCost& cost = costs[name];
    if (longest.top_s > cost.time_s) {
      const bool alone = attempt.ranks.size() > 1 && longest.second_s < longest.top_s / 2;
      cost.rank = alone ? std::optional(longest.rank) : std::nullopt;
    }
    cost.time_s += longest.top_s;
  }
}

// Moves each rank's wait for another's pauses from its steps to those pauses.
void share_pauses(AttemptShare& attempt) {
  const auto pause_of = [](const auto& entry) { return entry.second.totals.pause_s; };
  const RankShare lead = std::ranges::max_element(attempt.ranks, {}, pause_of)->second;
  for (auto& [rank, share] : attempt.ranks) {
    const double waited_s = std::min(pause_wait_s({share.totals.train_s, share.totals.pause_s},
                                                  {lead.totals.train_s, lead.totals.pause_s}),
                                     share.wall.step);
    if (waited_s <= 0) continue;
    std::map<std::string, double> missed;
    double missed_s = 0;
    for (const auto& [name, time_s] : lead.wall.pauses) {
      missed_s += missed[name] = std::max(time_s - share.wall.pauses[name], 0.0);
    }
    if (missed_s <= 0) continue;
    for (const auto& [name, time_s] : missed)
      share.wall.pauses[name] += waited_s * time_s / missed_s;
    share.wall.step -= waited_s;
    share.totals.train_s -= waited_s;
    share.totals.pause_s += waited_s;
  }
}

// Joins attempts, in order.
class TableBuilder {
 public:
  void add(AttemptShare attempt, const Job& job) {
    if (previous_end_ns_) {
      wall_.down += std::max(seconds(attempt.begin_unix_ns - *previous_end_ns_), 0.0);
    }
    previous_end_ns_ = attempt.end_unix_ns;
    add_pause_costs(table_.pauses, attempt);
    share_pauses(attempt);
    table_.hangs.insert(table_.hangs.end(), attempt.hangs.begin(), attempt.hangs.end());
    table_.open_since_unix_s = attempt.open_since_unix_s;
    table_.ending = attempt.ending;
    table_.synchronised |= attempt.has_completions;

    std::int64_t steps = 0;
    std::int64_t last_step = table_.last_step;
    for (const auto& [rank, share] : attempt.ranks) {
      wall_.add(share.wall, 1 / static_cast<double>(attempt.ranks.size()));
      table_.nonfinite.add(share.nonfinite);
      table_.dropped_steps += share.dropped_steps;
      if (share.totals.steps > 0) add_totals(ranks_[rank], share.totals);
      steps = std::max(steps, share.totals.steps);
      last_step = std::max(last_step, share.totals.last_step);
    }
    if (steps > 0 || table_.steps == 0) table_.ranks = job.world_size;
    if (steps > 0) add_work(attempt, job);
    table_.steps += steps;
    table_.last_step = last_step;
  }

  RunData finish() {
    table_.wall = std::move(wall_);
    for (auto& [rank, totals] : ranks_) table_.by_rank.push_back(std::move(totals));
    const auto rate_of = [&](const Count& count) {
      return count.known() && has_rates_ && train_s_ > 0
                 ? std::optional(static_cast<double>(count.sum) / train_s_)
                 : std::nullopt;
    };
    table_.tokens_per_s = rate_of(timed_.tokens);
    table_.samples_per_s = rate_of(timed_.samples);
    if (capacity_flops_ > 0.0) table_.mfu = timed_.flops.value() / *capacity_flops_;
    return std::move(table_);
  }

 private:
  void add_work(const AttemptShare& attempt, const Job& job) {
    // A restored state knows of steps that no journal here has. One that knows nothing is made
    // up for by the earlier attempts, if they reach its step.
    if (attempt.base && (attempt.base->train_ns || attempt.base->step != table_.last_step)) {
      table_.totals = attempt.base->work;
    }
    table_.totals.add(job_work(attempt, job, &RankShare::work));

    const Work timed = job_work(attempt, job, &RankShare::timed_work);
    const auto flops = timed.known_flops();
    timed_.add(timed);
    double peak_flops = 0;
    double wall_s = 0;
    double pause_s = 0;
    for (const auto& [rank, share] : attempt.ranks) {
      if (!flops || !share.peak_flops || share.totals.timed_steps == 0) capacity_flops_.reset();
      // Ranks that lost different steps have no common training time.
      has_rates_ &= job.world_size == 1 || share.dropped_steps == 0;
      peak_flops += share.peak_flops.value_or(0);
      wall_s = std::max(wall_s, share.totals.train_s + share.totals.pause_s);
      pause_s = std::max(pause_s, share.totals.pause_s);
    }
    train_s_ += wall_s - pause_s;
    if (capacity_flops_) *capacity_flops_ += peak_flops * (wall_s - pause_s);
  }

  RunData table_;
  WallTime wall_;
  std::map<int, RankTotals> ranks_;
  std::optional<std::int64_t> previous_end_ns_;
  double train_s_ = 0;
  Work timed_;
  bool has_rates_ = true;
  std::optional<double> capacity_flops_ = 0;  // What the devices could have done in that time.
};

std::size_t likely_steps(const std::vector<Attempt>& attempts) {
  constexpr std::size_t bytes_per_step = 32;
  constexpr std::size_t most = std::size_t{1} << 22;
  std::size_t steps = 0;
  for (const Attempt& attempt : attempts)
    steps += std::filesystem::file_size(attempt.journals.front().path) / bytes_per_step;
  return std::min(steps, most);
}

void add_phase_curves(std::map<std::string, Series>& curves, const RunBuilders& builders) {
  for (const auto& [name, steps] : builders.phases) {
    for (const auto& [step, sums] : steps) {
      for (const auto& [key, value] :
           {std::pair("/loss", sums.mean_loss()), std::pair("/bpb", sums.bits_per_byte())}) {
        if (!value) continue;
        Series& series = curves[name + key];
        series.steps.push_back(step);
        series.values.push_back(*value);
      }
    }
  }
}

}  // namespace

RunData from_journals(const std::filesystem::path& dir, const Warn& warn) {
  const std::vector<Attempt> attempts = list_attempts(dir, warn);
  const std::vector<std::int64_t> limits = superseded_from(attempts);
  const auto job_of = [](const Attempt& attempt) -> const Job& {
    return attempt.journals.front().header.setup.job;
  };
  RunBuilders builders;
  builders.steps.expect_rows(likely_steps(attempts));
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    // An attempt that failed to start is no reason to read the whole run more coarsely.
    const bool has_steps = i == 0 || limits[i - 1] != limits[i];
    builders.use_summaries |=
        has_steps && std::ssize(attempts[i].journals) < job_of(attempts[i]).world_size;
  }
  TableBuilder builder;
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    builder.add(read_attempt(attempts[i], limits[i], builders, warn), job_of(attempts[i]));
  }

  RunData table = builder.finish();
  table.path = dir.string();
  table.source = "journal";
  table.attempts = std::ssize(attempts);
  table.by_step = builders.steps.finish(table.curves);
  table.by_interval = builders.intervals.finish(table.curves);  // Its curves pool all ranks.
  add_phase_curves(table.curves, builders);
  table.uses_jax = !attempts.empty() && attempts.back().journals.front().header.uses_jax();
  // A loop that has its loss as a number has waited for it.
  table.synchronised |= !table.uses_jax || table.curves.contains("loss");
  return table;
}

void add_extra_curves(RunData& table, const std::filesystem::path& dir) {
  constexpr std::size_t most_of_a_kind = 4;
  std::map<Record::Kind, std::map<std::string, Series>> kinds;
  read_records(dir, {}, [&](const Record& record) {
    auto& curves = kinds[record.kind];
    for (const auto& [key, value] : record.fields) {
      const auto extra = record.kind == Record::Kind::log ? std::optional<std::string_view>(key)
                                                          : extra_in(record, key);
      if (!extra) continue;
      const std::string name =
          (record.phase.empty() ? "" : record.phase + "/") + std::string(*extra);
      if (curves.size() == most_of_a_kind && !curves.contains(name)) continue;
      Series& series = curves[name];
      if (!series.steps.empty() && record.step < series.steps.back()) continue;
      series.steps.push_back(record.step);
      series.values.push_back(to_double(value));
    }
  });
  for (auto& [kind, curves] : kinds) table.curves.merge(curves);
}

}  // namespace stepwatch::detail
