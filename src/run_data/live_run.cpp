#include "run_data/live_run.hpp"

#include <algorithm>
#include <deque>
#include <ranges>

#include "journal/run_directory.hpp"
#include "journal/sums_codec.hpp"
#include "metrics/host_position.hpp"
#include "run_data/pause_wait.hpp"
#include "run_data/playback.hpp"

namespace stepwatch::detail {

// Sums over a step or an interval.
struct RecentSums {
  std::int64_t steps = 0;
  std::int64_t time_ns = 0;
  std::optional<std::int64_t> stall_ns{};
  Work work{};
  double loss_sum = 0;
  double loss_weight = 0;
  std::int64_t pause_ns = 0;

  void add(const RecentSums& more) {
    pause_ns += more.pause_ns;
    steps += more.steps;
    time_ns += more.time_ns;
    if (more.stall_ns) stall_ns = stall_ns.value_or(0) + *more.stall_ns;
    work.add(more.work);
    loss_sum += more.loss_sum;
    loss_weight += more.loss_weight;
  }

  void describe(LiveRank& status) const {
    status.loss_sum = loss_sum;
    status.loss_weight = loss_weight;
    if (steps <= 0 || time_ns <= 0) return;
    status.step_s = seconds(time_ns) / static_cast<double>(steps);
    status.pause_s = seconds(pause_ns) / static_cast<double>(steps);
    if (stall_ns) status.stall_s = seconds(*stall_ns) / static_cast<double>(steps);
    const Count& count = work.tokens.given ? work.tokens : work.samples;
    status.unit = work.tokens.given ? "tokens" : "samples";
    if (count.known()) status.throughput = static_cast<double>(count.sum) / seconds(time_ns);
  }
};

namespace {

constexpr std::size_t steps_kept = 256;
constexpr std::size_t steps_averaged = 20;

// A rank that waited for another's pause was not training meanwhile.
void leave_out_waits(std::vector<LiveRank>& ranks) {
  const LiveRank lead = std::ranges::max(ranks, {}, &LiveRank::pause_s);
  for (LiveRank& rank : ranks) {
    if (!rank.step_s || !lead.step_s) continue;
    const double waited_s =
        pause_wait_s({*rank.step_s, rank.pause_s}, {*lead.step_s, lead.pause_s});
    if (rank.throughput) *rank.throughput *= *rank.step_s / (*rank.step_s - waited_s);
    *rank.step_s -= waited_s;
  }
}

void pool_ranks(RunStatus& run, const Job& job) {
  double throughput = 0;
  double loss_sum = 0;
  double loss_weight = 0;
  int counted = 0;
  for (const LiveRank& rank : run.ranks) {
    throughput += rank.throughput.value_or(0);
    counted += rank.throughput && rank.unit == run.ranks.front().unit ? 1 : 0;
    loss_sum += rank.loss_sum;
    loss_weight += rank.loss_weight;
  }
  if (loss_weight > 0) run.loss = loss_sum / loss_weight;
  if (job.counts == Counts::global && counted > 0) {
    run.throughput = throughput / counted;
  } else if (counted == job.world_size) {
    run.throughput = throughput / job.model_parallel_size;
  }
}

}  // namespace

class LiveRun::Follower final : Timeline::Listener {
 public:
  Follower(const std::filesystem::path& path, const Warn& warn)
      : playback_(path, warn, Playback::Extras::skip, *this) {}

  const Header& header() const { return playback_.header(); }
  const std::deque<RecentSums>& recent() const { return recent_; }
  /// The other ranks, as far as rank 0 has heard of them.
  const std::map<int, LiveRank>& others() const { return others_; }

  /// `hear_others` is for when their journals are out of reach.
  LiveRank update(bool hear_others) {
    hear_others_ = hear_others;
    while (const Event* event = playback_.advance()) host_.observe(*event);
    LiveRank status{.rank = header().setup.rank,
                    .host = header().host,
                    .step = playback_.timeline().last_step(),
                    .phase = playback_.ending().error.empty() ? "closed" : playback_.ending().error,
                    .heard_unix_s = playback_.unix_s(playback_.end_ns()),
                    .closed = playback_.closed(),
                    .ending = playback_.ending(),
                    .hung = hung_ && !playback_.closed()};
    if (!status.closed) {
      const auto& open = host_.open();
      status.phase = open.empty() ? "step" : playback_.names().phases.text(open.back().phase);
      status.phase_s = seconds(playback_.end_ns() - host_.since_ns());
    }
    RecentSums sums;
    for (const RecentSums& step : recent_ | std::views::reverse | std::views::take(steps_averaged))
      sums.add(step);
    sums.describe(status);
    return status;
  }

 private:
  void on_phase(const Span& span) override { host_.summed(span.ticket); }

  void on_step(const Step& step) override {
    if (step.kind != Step::Kind::timed) return;
    if (recent_.size() == steps_kept) recent_.pop_front();
    recent_.push_back(
        {1, step.time_ns, step.fetches > 0 ? std::optional(step.stall_ns) : std::nullopt,
         step.sums.work, step.sums.loss.value(), step.sums.weight.value(), step.pause_ns});
  }

  void on_event(const Event& event) override {
    if (event.kind == Event::Kind::summary && hear_others_)
      hear(decode_summary(event.text, names_), event.time_ns);
    if (event.kind != Event::Kind::hang && event.kind != Event::Kind::recover) return;
    const bool hung = event.kind == Event::Kind::hang;
    const int rank = static_cast<int>(event.integer(HangKey::rank).value_or(header().setup.rank));
    if (rank == header().setup.rank) {
      hung_ = hung;
    } else if (hear_others_) {
      LiveRank& other = heard_of(rank, event.time_ns);
      other.hung = hung;
      other.phase = hung ? event.text : "";
    }
  }

  void hear(const Summary& summary, std::int64_t time_ns) {
    if (summary.kind != Summary::Kind::interval) return;
    LiveRank& other = heard_of(summary.rank, time_ns);
    other.step = summary.step;
    const RecentSums sums{summary.timed_steps,
                          summary.train_ns,
                          summary.wait_ns ? std::optional(summary.stall_ns) : std::nullopt,
                          summary.timed_work,
                          summary.sums.loss.value(),
                          summary.sums.weight.value(),
                          summary.pause_ns};
    sums.describe(other);
  }

  LiveRank& heard_of(int rank, std::int64_t time_ns) {
    LiveRank& other = others_[rank];
    other.rank = rank;
    other.heard_unix_s = playback_.unix_s(time_ns);
    return other;
  }

  Playback playback_;
  std::deque<RecentSums> recent_;
  HostPosition host_;
  bool hung_ = false;
  bool hear_others_ = false;
  Vocabulary names_;
  std::map<int, LiveRank> others_;
};

LiveRun::LiveRun(std::filesystem::path dir, Warn warn)
    : dir_(std::move(dir)), warn_(std::move(warn)) {}

LiveRun::~LiveRun() = default;

// Headers are read again only when a file has appeared, or one had no header yet.
void LiveRun::find_journals() {
  std::error_code missing;
  const std::ptrdiff_t files =
      std::distance(std::filesystem::directory_iterator(dir_ / "journal", missing), {});
  if (files == files_seen_) return;
  bool all_read = true;
  const std::vector<Attempt> attempts =
      list_attempts(dir_, [&](std::string_view) { all_read = false; });
  if (attempts.empty()) {
    throw ReadError(dir_.string() +
                    ": there is no stepwatch run here; watch follows only journals");
  }
  files_seen_ = all_read ? files : -1;
  if (attempts.back().number != attempt_) followers_.clear();
  attempt_ = attempts.back().number;
  for (const JournalFile& file : attempts.back().journals) {
    if (followers_.contains(file.header.setup.rank)) continue;
    followers_.emplace(file.header.setup.rank, std::make_unique<Follower>(file.path, warn_));
  }
}

RunStatus LiveRun::update() {
  find_journals();
  const Follower& lead = *followers_.begin()->second;
  const Job job = lead.header().setup.job;
  RunStatus run{
      .attempt = attempt_, .world_size = job.world_size, .total_steps = lead.header().total_steps};
  for (const auto& [rank, follower] : followers_) {
    run.ranks.push_back(follower->update(std::ssize(followers_) < job.world_size));
  }
  run.finished = std::ranges::all_of(run.ranks, &LiveRank::closed);
  for (const auto& [rank, status] : lead.others()) {
    if (!followers_.contains(rank)) run.ranks.emplace_back(status).closed = run.finished;
  }
  std::ranges::sort(run.ranks, {}, &LiveRank::rank);
  for (const RecentSums& step : lead.recent()) run.recent_step_s.push_back(seconds(step.time_ns));
  leave_out_waits(run.ranks);
  pool_ranks(run, job);
  return run;
}

}  // namespace stepwatch::detail
