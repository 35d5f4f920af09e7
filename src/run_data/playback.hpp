// Runs one journal through a timeline, for as long as the journal has events.
#pragma once

#include "journal/journal.hpp"
#include "run_data/ending.hpp"

namespace stepwatch::detail {

class Playback {
 public:
  enum class Extras : std::uint8_t { skip, sums };

  Playback(const std::filesystem::path& path, const Warn& warn, Extras extras,
           Timeline::Listener& listener)
      : reader_(path, warn),
        timeline_(reader_.header().setup.job.untimed_steps,
                  extras == Extras::sums ? &reader_.names().keys : nullptr, listener) {}

  /// Applies the next event and returns it, or null if there is none yet.
  const Event* advance() {
    const Event* event = reader_.next();
    if (event == nullptr) return nullptr;
    if (!closed_) end_ns_ = std::max(end_ns_, event->time_ns);
    if (event->kind == Event::Kind::heartbeat) drift_ns_ = event->number;
    if (event->kind == Event::Kind::ready) has_completions_ = true;
    if (event->kind == Event::Kind::close) {
      closed_ = true;
      ending_ = {std::string(event->text), header().setup.rank};
    }
    timeline_.apply(*event);
    return event;
  }

  /// Reads to the end. A journal that has no `close` ends where it was last heard of.
  void finish() {
    while (advance() != nullptr) {
    }
    reader_.check_tail();
    if (!closed_ || timeline_.backlog() > 0) timeline_.cut_off(end_ns_);
  }

  const Header& header() const { return reader_.header(); }
  const Vocabulary& names() const { return reader_.names(); }
  const Timeline& timeline() const { return timeline_; }
  bool closed() const { return closed_; }
  const Ending& ending() const { return ending_; }
  /// Whether it was given any value that was not a plain number.
  bool has_completions() const { return has_completions_; }
  /// The time of `close`, or else of the latest event.
  std::int64_t end_ns() const { return end_ns_; }
  std::int64_t drift_ns() const { return drift_ns_; }
  double unix_s(std::int64_t time_ns) const {
    return seconds(header().setup.start_unix_ns + drift_ns_ + time_ns);
  }

 private:
  JournalReader reader_;
  Timeline timeline_;
  std::int64_t end_ns_ = 0;
  std::int64_t drift_ns_ = 0;
  bool closed_ = false;
  bool has_completions_ = false;
  Ending ending_;
};

}  // namespace stepwatch::detail
