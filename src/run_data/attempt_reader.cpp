#include "run_data/attempt_reader.hpp"

#include <algorithm>

#include "journal/sums_codec.hpp"
#include "run_data/playback.hpp"

namespace stepwatch::detail {
namespace {

// What the journals of one attempt share while they are read.
struct AttemptState {
  std::int64_t number;
  std::int64_t superseded_from;
  RunBuilders& builders;
  std::set<int> journalled{};
  std::map<int, RankShare> summarised{};
  AttemptShare share{};
  decltype(RunBuilders::phases) phases{};

  void add_phase(const std::string& name, std::int64_t step, const ValueSums& sums) {
    if (sums.mean_loss() || sums.bits_per_byte()) phases[name][step].merge(sums);
  }
};

class RankReader final : Timeline::Listener {
 public:
  RankReader(const JournalFile& file, AttemptState& attempt, const Warn& warn)
      : attempt_(attempt),
        rank_(file.header.setup.rank),
        playback_(file.path, warn, Playback::Extras::skip, *this),
        books_(rank_, attempt.superseded_from, playback_.names().phases, attempt.builders.steps) {}

  const Playback& playback() const { return playback_; }

  RankShare read() {
    playback_.finish();
    for (const auto& [rank, index] : open_hangs_) {
      RecordedHang& hang = attempt_.share.hangs[index];
      hang.length_s =
          std::max(hang.length_s, playback_.unix_s(playback_.end_ns()) - hang.begin_unix_s);
    }
    const Timeline& timeline = playback_.timeline();
    RankShare share = books_.finish(timeline.tail(), timeline.flops_per_token());
    share.totals.host = playback_.header().host;
    share.peak_flops = peak_flops_;
    return share;
  }

 private:
  void on_step(const Step& step) override { books_.add(step); }

  void on_phase(const Span& span) override {
    if (span.pause) pauses_.insert(playback_.names().phases.text(span.name));
    if (span.sums == nullptr || span.step >= attempt_.superseded_from) return;
    books_.add(span);
    attempt_.add_phase(playback_.names().phases.text(span.name), span.step, *span.sums);
  }

  void on_event(const Event& event) override {
    switch (event.kind) {
      case Event::Kind::restore:
        if (!attempt_.share.base) attempt_.share.base = decode_resume(event.text, names_);
        return;
      case Event::Kind::totals:
        if (event.number == playback_.timeline().last_step() &&
            event.number < attempt_.superseded_from) {
          books_.heal(decode_totals(event.text).work);
        }
        return;
      case Event::Kind::settings:
        peak_flops_ = event.real(SettingKey::peak_flops);
        if (peak_flops_) *peak_flops_ *= event.real(SettingKey::devices).value_or(1);
        return;
      case Event::Kind::summary:
        if (attempt_.builders.use_summaries) on_summary(decode_summary(event.text, names_));
        return;
      case Event::Kind::hang:
      case Event::Kind::recover:
        return on_hang(event);
      default:
        return;
    }
  }

  void on_summary(const Summary& summary) {
    if (summary.rank < 0 || summary.rank >= playback_.header().setup.job.world_size) return;
    if (summary.kind == Summary::Kind::interval) {
      add_interval(summary, attempt_.superseded_from, names_.phases, pauses_,
                   attempt_.summarised[summary.rank], attempt_.builders.intervals);
    } else if (summary.kind == Summary::Kind::phase && summary.step < attempt_.superseded_from &&
               !attempt_.journalled.contains(summary.rank)) {
      attempt_.add_phase(names_.phases.text(summary.phase), summary.step, summary.sums);
    }
  }

  // Rank 0 repeats the others' hangs, which matters only where their own journals are missing.
  void on_hang(const Event& event) {
    const auto rank = static_cast<int>(event.integer(HangKey::rank).value_or(rank_));
    if (rank != rank_ && attempt_.journalled.contains(rank)) return;
    const double now_s = playback_.unix_s(event.time_ns);
    const double idle_s = seconds(event.integer(HangKey::idle_ns).value_or(0));
    std::vector<RecordedHang>& hangs = attempt_.share.hangs;
    const auto open = open_hangs_.find(rank);
    if (event.kind == Event::Kind::recover && open != open_hangs_.end()) {
      RecordedHang& hang = hangs[open->second];
      hang.recovered = true;
      hang.length_s = idle_s > 0 ? idle_s : now_s - hang.begin_unix_s;
      open_hangs_.erase(open);
    } else if (event.kind == Event::Kind::hang && open == open_hangs_.end()) {
      open_hangs_[rank] = hangs.size();
      hangs.push_back({.attempt = attempt_.number,
                       .rank = rank,
                       .step = event.number,
                       .phase = std::string(event.text),
                       .begin_unix_s = now_s - idle_s,
                       .length_s = idle_s,
                       .on_device = event.integer(HangKey::on_device) == 1});
    }
  }

  AttemptState& attempt_;
  int rank_;
  Playback playback_;
  RankAccumulator books_;
  Vocabulary names_;  // Of the summaries.
  std::set<std::string> pauses_;
  std::map<int, std::size_t> open_hangs_;
  std::optional<double> peak_flops_;
};

// A rank that died raises no alarm of its own: its journal ends when the others begin to wait.
void add_silent_ranks(AttemptShare& share, const std::map<int, double>& last_heard) {
  const auto open = std::ranges::find(share.hangs, false, &RecordedHang::recovered);
  if (open == share.hangs.end()) return;
  const RecordedHang alarm{.attempt = open->attempt,
                           .step = open->step,
                           .begin_unix_s = open->begin_unix_s,
                           .length_s = open->length_s,
                           .silent = true};
  std::set<int> alarmed;
  for (const RecordedHang& hang : share.hangs) {
    if (!hang.recovered) alarmed.insert(hang.rank);
  }
  for (const auto& [rank, unix_s] : last_heard) {
    if (alarmed.contains(rank) || unix_s > alarm.begin_unix_s + alarm.length_s / 2) continue;
    share.hangs.emplace_back(alarm).rank = rank;
  }
}

}  // namespace

AttemptShare read_attempt(const Attempt& attempt, std::int64_t superseded_from,
                          RunBuilders& builders, const Warn& warn) {
  const IntervalAggregator::Setup& first = attempt.journals.front().header.setup;
  builders.steps.begin_attempt(attempt.number, first.job);
  builders.intervals.begin_attempt(attempt.number, first.job);
  AttemptState state{attempt.number, superseded_from, builders};
  for (const JournalFile& file : attempt.journals) state.journalled.insert(file.header.setup.rank);

  AttemptShare& share = state.share;
  std::map<int, double> last_heard;
  double first_error_s = std::numeric_limits<double>::infinity();
  share.begin_unix_ns = share.end_unix_ns = first.start_unix_ns;
  for (const JournalFile& file : attempt.journals) {
    const int rank = file.header.setup.rank;
    RankReader reader(file, state, warn);
    try {
      share.ranks[rank] = reader.read();
    } catch (const NewerFormat&) {
      throw;
    } catch (const ReadError& error) {
      throw ReadError(file.path.string() + ": it holds sums that cannot be read: " + error.what());
    }
    const Playback& playback = reader.playback();
    const std::int64_t offset_ns = file.header.setup.start_unix_ns - first.start_unix_ns;
    share.begin_unix_ns += offset_ns / std::ssize(attempt.journals);
    share.end_unix_ns +=
        (offset_ns + playback.drift_ns() + playback.end_ns()) / std::ssize(attempt.journals);
    share.has_completions |= playback.has_completions();
    const double end_s = playback.unix_s(playback.end_ns());
    if (!playback.ending().error.empty() && end_s < first_error_s) {
      first_error_s = end_s;
      share.ending = playback.ending();
    }
    if (playback.closed()) continue;
    last_heard[rank] = end_s;
    share.open_since_unix_s = std::max(share.open_since_unix_s.value_or(0), last_heard[rank]);
  }
  add_silent_ranks(share, last_heard);
  // An evaluation that is repeated after a resume replaces the earlier one.
  for (auto& [name, steps] : state.phases) {
    for (auto& [step, sums] : steps) builders.phases[name][step] = std::move(sums);
  }

  // Summaries end with the last step, so the rest of such a rank's attempt has no known class.
  const double length_s = share.ranks.begin()->second.wall.total();
  for (auto& [rank, summarised] : state.summarised) {
    const double rest_s = length_s - summarised.wall.total();
    summarised.wall.other = rest_s > 1e-6 ? rest_s : 0;
    summarised.totals.rank = rank;
    share.ranks.try_emplace(rank, std::move(summarised));
  }
  return std::move(share);
}

}  // namespace stepwatch::detail
