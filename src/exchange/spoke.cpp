#include "exchange/spoke.hpp"

#include <algorithm>

#include "formats/sums.hpp"
#include "metrics/figures.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t max_offered = 32'768;
constexpr std::size_t max_note_bytes = 4 << 20;
// Ranks in lock-step are a few steps apart at most, even with a device backlog.
constexpr std::size_t remembered_steps = 128;

}  // namespace

Spoke::Spoke(const Job& job, int rank, std::int64_t nonce, RealClock::duration timeout,
             const Vocabulary& names, Listener& listener)
    : keep_alive_(std::min(timeout / 4, real_duration(5))), names_(names), listener_(listener) {
  note_.rank = rank;
  note_.job = job;
  note_.nonce = nonce;
}

void Spoke::offer(const Summary& summary, std::int64_t ticket) {
  if (cut_off_) return;
  if (offered_.size() == max_offered) {
    offered_.pop_front();
    ++note_.first_summary;
  }
  offered_.push_back(
      {topic_of(summary, note_.job, names_), summary, encode(summary, names_), ticket});
  news_ = true;
}

void Spoke::remember(const Summary& partial) {
  if (partials_.size() == remembered_steps) partials_.pop_front();
  partials_.push_back(partial);
}

void Spoke::set_status(const PeerStatus& status, bool waiting,
                       std::optional<std::int64_t> wants_state) {
  const PeerStatus& old = note_.status;
  news_ |= waiting != note_.waiting || wants_state != note_.wants_state ||
           status.paused != old.paused || status.hang != old.hang || (gathering_ && status != old);
  note_.status = status;
  note_.waiting = waiting;
  note_.wants_state = wants_state;
}

void Spoke::close(const Totals& totals) {
  final_totals_ = totals;
  news_ = true;
}

void Spoke::leave() {
  note_.left = true;
  news_ = true;
}

bool Spoke::join(const Board& board) {
  const auto cause = disagreement(note_.job, board.job);
  if (std::ranges::count(board.welcome, note_.nonce) == 0) {
    suspected_cause_ = cause;
    return false;
  }
  note_.board_id = board.id;
  news_ = true;
  listener_.on_joined(board.attempt);
  if (cause) {
    cut_off_ = true;
    listener_.on_warning("rank " + std::to_string(note_.rank) + " has " + *cause +
                         "; it is left out of the global figures");
  }
  return true;
}

void Spoke::receive(const Board& board) {
  if ((!joined() && !join(board)) || cut_off_) return;
  if (board.id != note_.board_id) {
    cut_off_ = true;  // Rank 0 has gone on to another run.
    return;
  }
  std::int64_t number = board.first_answer;
  for (const Board::Answer& answer : board.answers) {
    if (number++ < note_.answers_seen) continue;
    note_.answers_seen = number;
    news_ = true;
    take(answer);
  }
  news_ |= board.gathering && !gathering_;
  gathering_ = board.gathering;
  wanted_steps_ = board.wanted_steps;
  cut_off_ = board.closed;
  job_paused_ = board.paused && !board.closed;
}

void Spoke::take(const Board::Answer& answer) {
  const Topic& topic = answer.topic;
  if (topic.kind == Summary::Kind::partial) return listener_.on_state(topic.position, answer.data);
  Record record = decode_record(answer.data);
  if (topic.kind == Summary::Kind::interval) next_interval_ = topic.position + 1;
  std::int64_t ticket = 0;
  const auto mine = std::ranges::find(offered_, topic, &Offered::topic);
  if (mine != offered_.end()) {
    add_local_figures(record, mine->summary, names_);
    ticket = mine->ticket;
    // Rank 0 has had the earlier ones too. Intervals among them came too late for an answer.
    for (auto earlier = offered_.begin(); earlier != mine; ++earlier) {
      earlier->answered |= topic.kind == Summary::Kind::interval;
    }
    mine->answered = true;
  }
  while (!offered_.empty() && offered_.front().answered) {
    offered_.pop_front();
    ++note_.first_summary;
  }
  listener_.on_job_record(std::move(record), ticket, answer.blank);
}

// An interval that came too late is still sent, to heal the totals, but has no answer coming.
bool Spoke::settled() const {
  return cut_off_ || std::ranges::all_of(offered_, [this](const Offered& offered) {
           const Topic& topic = offered.topic;
           return offered.answered ||
                  (topic.kind == Summary::Kind::interval && topic.position < next_interval_);
         });
}

void Spoke::answer_wanted_steps() {
  std::vector<std::int64_t> steps = wanted_steps_;
  // A rank that has closed cannot be asked, so it leaves its last sums behind.
  if (final_totals_) steps.push_back(note_.status.step);
  std::erase_if(note_.partials,
                [&](const auto& sent) { return std::ranges::count(steps, sent.step) == 0; });
  for (const std::int64_t step : steps) {
    if (step > note_.status.step ||
        std::ranges::count(note_.partials, step, &Note::Partial::step) > 0)
      continue;
    const auto found = std::ranges::find(partials_, step, &Summary::step);
    note_.partials.push_back({step, found == partials_.end() ? "" : encode(*found, names_)});
    news_ = true;
  }
}

const Note* Spoke::due_note(RealTime now) {
  answer_wanted_steps();
  if (!news_ && (cut_off_ || now - posted_at_ < keep_alive_)) return nullptr;
  news_ = false;
  posted_at_ = now;
  ++note_.sequence;
  note_.summaries.clear();
  std::size_t bytes = 0;
  for (const Offered& offered : offered_) {
    if (!joined() || bytes > max_note_bytes) break;
    note_.summaries.push_back(offered.bytes);
    bytes += offered.bytes.size();
  }
  if (note_.summaries.size() == offered_.size()) note_.final_totals = final_totals_;
  return &note_;
}

}  // namespace stepwatch::detail
