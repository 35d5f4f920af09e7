#include "metrics/job_sums.hpp"

#include <algorithm>
#include <limits>

namespace stepwatch::detail {
namespace {

// The work of several ranks, with the same data counted once.
class PooledWork {
 public:
  explicit PooledWork(const Job& job) : job_(job) {}

  void add(const Work& work) {
    ++ranks_;
    const bool same_data = job_.counts == Counts::global;
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      const Count& count = work.*Work::counts[i];
      sums_[i] = same_data ? std::max<Wide>(sums_[i], count.sum) : sums_[i] + count.sum;
      (work_.*Work::counts[i]).add({0, count.given, count.unknown});
    }
    if (!same_data) {
      work_.flops.add(work.flops);
    } else if (work.flops.value() > work_.flops.value()) {
      work_.flops = work.flops;
    }
    work_.has_flops |= work.has_flops;
  }

  // Which ranks share their data is not known, so whole groups of them must have reported, or
  // (for a phase) no more than one group.
  Work result(bool complete) const {
    const int size = job_.counts == Counts::global ? 1 : job_.model_parallel_size;
    const int replicas = std::min(size, ranks_);
    const bool whole_groups = complete && ranks_ % replicas == 0 && job_.world_size % size == 0;
    if (size > 1 && !whole_groups) return Work::unknown();
    Work work = work_;
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      const Wide sum = replicas == 1 ? sums_[i] : (sums_[i] + replicas / 2) / replicas;
      Count& count = work.*Work::counts[i];
      count.sum = static_cast<std::int64_t>(sum);
      count.unknown |= sum > std::numeric_limits<std::int64_t>::max();
    }
    work.flops.scale(1.0 / replicas);
    return work;
  }

 private:
  __extension__ using Wide = __int128;

  const Job& job_;
  int ranks_ = 0;
  std::array<Wide, Work::counts.size()> sums_{};
  Work work_;
};

// When one rank pauses just before it ends an interval, the others have already ended theirs, and
// wait for it in the next one. That wait is taken out of their wall time, as far as they are ahead.
std::int64_t longest_wall_ns(const Group& group) {
  const auto wall_ns = [](const Summary* rank) { return rank->train_ns + rank->pause_ns; };
  const auto start_ns = [&](const Summary* rank) { return rank->totals.wall_ns - wall_ns(rank); };
  const std::int64_t latest_start_ns = start_ns(std::ranges::max(group.ranks, {}, start_ns));
  const std::int64_t prior_pause_ns =
      std::ranges::max(group.ranks, {}, &Summary::prior_pause_ns)->prior_pause_ns;
  std::int64_t longest_ns = 0;
  for (const Summary* rank : group.ranks) {
    longest_ns = std::max(
        longest_ns, wall_ns(rank) - std::min(latest_start_ns - start_ns(rank), prior_pause_ns));
  }
  return longest_ns;
}

void pool_totals(JobSums& out, const Group& group, const Job& job, const Resume& base) {
  PooledWork work(job);
  std::int64_t wall_ns = 0;
  std::int64_t pause_ns = 0;
  const auto add = [&](const Totals& totals) {
    work.add(totals.work);
    wall_ns = std::max(wall_ns, totals.wall_ns);
    pause_ns = std::max(pause_ns, totals.pause_ns);
  };
  for (const Summary* rank : group.ranks) add(rank->totals);
  for (const Totals* totals : group.ended) add(*totals);
  const bool known = group.complete || job.counts == Counts::global;
  out.total_work = known ? work.result(true) : Work::unknown();
  out.total_work.add(base.work);
  if (base.train_ns && group.complete) out.total_train_ns = *base.train_ns + wall_ns - pause_ns;
}

}  // namespace

JobSums job_sums(const Group& group, const Job& job, const Resume& base) {
  JobSums out;
  PooledWork work(job);
  PooledWork timed_work(job);
  std::int64_t pause_ns = 0;
  out.whole = group.complete;
  out.peak_flops = 0;
  for (const Summary* rank : group.ranks) {
    out.sums.merge(rank->sums);
    work.add(rank->sums.work);
    timed_work.add(rank->timed_work);
    out.step = std::max(out.step, rank->step);
    out.steps = std::max(out.steps, rank->steps);
    out.timed_steps = std::max(out.timed_steps, rank->timed_steps);
    out.unix_ns = std::max(out.unix_ns, rank->unix_ns);
    out.dropped += rank->dropped;
    pause_ns = std::max(pause_ns, rank->pause_ns);
    out.worst_ns = std::max(out.worst_ns, rank->worst_ns);
    out.devices += rank->devices;
    out.whole &= !rank->gapped;
    if (!rank->peak_flops) out.peak_flops.reset();
    if (out.peak_flops) *out.peak_flops += *rank->peak_flops * static_cast<double>(rank->devices);
  }
  out.wall_ns = longest_wall_ns(group);
  out.train_ns = out.wall_ns - pause_ns;
  out.sums.work = work.result(group.complete);
  out.timed_work = timed_work.result(group.complete);

  const Summary& first = *group.ranks.front();
  if (first.kind == Summary::Kind::phase) return out;
  // Weights count replicas once so that they can join those of another attempt's layout.
  const int replicas =
      job.counts == Counts::global ? static_cast<int>(group.ranks.size()) : job.model_parallel_size;
  if (replicas > 1) out.sums.scale_weights(1.0 / replicas);
  if (first.ordinal == 0 && base.open_steps > 0) {
    out.sums.merge(base.open);
    out.steps += base.open_steps;
  }
  pool_totals(out, group, job, base);
  return out;
}

Resume renamed(Resume resume, const Vocabulary& from, Vocabulary& to) {
  for (Reduced& extra : resume.open.extras) extra.key = to.keys.intern(from.keys.text(extra.key));
  std::ranges::sort(resume.open.extras, {}, &Reduced::key);
  return resume;
}

Resume resume_from(const Group& group, const Job& job, const Resume& base) {
  JobSums all = job_sums(group, job, base);
  if (!group.complete) return {all.step, all.total_work, std::nullopt, 0, {}};
  return {all.step, all.total_work, all.total_train_ns, all.steps, std::move(all.sums)};
}

}  // namespace stepwatch::detail
