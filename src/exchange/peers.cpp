#include "exchange/peers.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "support/host.hpp"

namespace stepwatch::detail {

using namespace std::chrono_literals;

Peers::Peers(const Setup& setup, std::shared_ptr<Courier> courier, const Vocabulary& names,
             Spoke::Listener& spoke_listener, Hub::Listener& hub_listener)
    : setup_(setup),
      courier_(std::move(courier)),
      listener_(spoke_listener),
      spoke_(setup.job, setup.rank, random_id(), setup.timeout, names, spoke_listener) {
  if (setup.rank == 0)
    hub_.emplace(setup.job, setup.attempt, random_id(), setup.timeout, hub_listener);
}

void Peers::restore(std::string_view resume) {
  if (hub_) hub_->restore(resume);
}

void Peers::close(const Totals& totals, RealTime deadline) {
  spoke_.close(totals);
  deadline_ = deadline;
}

void Peers::pass(bool waiting) {
  if (done_) return;
  const RealTime now = RealClock::now();
  for (const std::string& message : courier_->take()) read(message, now);
  courier_->hurry(waiting || deadline_ || now - started_at_ < 300ms || (hub_ && hub_->in_demand()));
  if (hub_) {
    lead(now);
  } else {
    follow(now);
  }
}

void Peers::read(std::string_view message, RealTime now) {
  try {
    const std::string_view data = open_frame(message, message_format);
    if (!hub_) {
      spoke_.receive(decode_board(data));
    } else if (const Note note = decode_note(data); note.rank != 0) {
      hub_->receive(note, now);
    }
  } catch (const ReadError& error) {
    if (std::exchange(told_damage_, true)) return;
    listener_.on_warning("a message from another rank cannot be read: " +
                         std::string(error.what()) + "; it is passed over, and training goes on");
  }
}

void Peers::lead(RealTime now) {
  // Rank 0's own spoke talks to the hub directly, until neither has news.
  for (const Note* note = spoke_.due_note(now);;) {
    if (note != nullptr) hub_->receive(*note, now);
    if (deadline_ && !linger_until_ && spoke_.joined() &&
        (hub_->all_closed() || now >= *deadline_ || courier_->failing())) {
      if (!hub_->all_closed()) {
        listener_.on_warning(
            "rank 0 closes before every rank has; what they do from here on is "
            "only in their journals");
      }
      // Rank 0's process may host the transport, so it lets the others read the last board.
      linger_until_ = std::min(now + 1s, *deadline_);
    }
    hub_->settle(now, linger_until_.has_value());
    spoke_.receive(hub_->board(spoke_.answers_seen(), std::numeric_limits<std::size_t>::max()));
    note = spoke_.due_note(now);
    if (note == nullptr) break;
  }
  if (const auto board = hub_->changed_board()) courier_->post(encode_message(*board));
  if (linger_until_ && (hub_->all_left() || now >= *linger_until_ || courier_->failing())) {
    finish(hub_->all_left());
  }
}

void Peers::follow(RealTime now) {
  // Without sinks, the last records are worth only a short wait: rank 0 may be waiting for this
  // process in a barrier, and can read its last note later.
  if (deadline_ && !linger_until_ && spoke_.joined()) {
    linger_until_ = setup_.has_sinks ? *deadline_ : std::min(now + 2s, *deadline_);
  }
  const bool leaving = deadline_ && ((spoke_.joined() && spoke_.settled()) || courier_->failing() ||
                                     now >= linger_until_.value_or(*deadline_));
  if (!spoke_.joined() && (leaving || now - started_at_ > setup_.timeout) &&
      !std::exchange(told_alone_, true)) {
    const auto& cause = spoke_.suspected_cause();
    listener_.on_warning(
        "rank " + std::to_string(setup_.rank) + " has not heard from rank 0; " +
        (cause ? "it has " + *cause
               : "every rank must open the run, and use the same exchange or share its directory"));
  }
  if (leaving) spoke_.leave();
  if (const Note* note = spoke_.due_note(now)) courier_->post(encode_message(*note));
  if (leaving) finish(false);
}

void Peers::finish(bool everyone_done) {
  done_ = true;
  courier_->stop(everyone_done);
}

}  // namespace stepwatch::detail
