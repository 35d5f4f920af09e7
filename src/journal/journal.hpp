// The journal of one rank and attempt: a stream of frames, each of one of two kinds.
//
//   header:  0 | Header | name events for every extra and phase so far
//   events:  1 | sequence number | events
//
//   event:   kind + 128 × flag | time | slot | name | number | items | text
//   item:    8 × key + type | value
//
// An event has only the parts that its kind uses. Times, step numbers and the ids of pending items
// are differences from the one before in the same frame, so each frame can be read alone. The
// header is repeated now and then, so damage to one copy loses nothing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "journal/bytes.hpp"
#include "journal/frame.hpp"
#include "metrics/interval_aggregator.hpp"

namespace stepwatch::detail {

inline constexpr Format journal_format{"SWJ", 1, "stepwatch journal"};

struct Header {
  IntervalAggregator::Setup setup;
  std::optional<std::int64_t> attempt;  ///< Other ranks learn it from rank 0.
  std::optional<std::int64_t> total_steps;
  std::string host;
  std::int64_t process = 0;
  std::vector<std::string> command;
  std::map<std::string, std::string> versions;
  std::string config;  ///< A JSON object, or empty.

  /// With torch imported too, JAX may only have come along with some library.
  bool uses_jax() const { return versions.contains("jax") && !versions.contains("torch"); }
};

/// What the next event's numbers are relative to.
struct EventBase {
  std::int64_t time_ns = 0;
  std::int64_t step = 0;
  std::int64_t pending = 0;
};

/// Turns events into frames. It does no I/O.
class JournalWriter {
 public:
  /// `names` must cover the keys and phases of each event appended.
  JournalWriter(Header header, const Vocabulary& names);

  void append(const Event& event);
  void set_attempt(std::int64_t attempt);
  /// Ends the open frame, so that `output` has every event so far.
  void seal();
  /// Whole frames. The caller removes from the front what it has written. If it falls far behind,
  /// frames are dropped, and a reader sees a gap.
  std::string& output() { return output_; }

 private:
  void restate();

  Header header_;
  const Vocabulary& names_;
  std::uint32_t keys_told_;
  std::uint32_t phases_told_;
  std::string frame_;
  EventBase base_;
  std::uint64_t sequence_ = 0;
  std::int64_t restate_in_bytes_ = 0;
  std::string output_;
};

/// Reads a journal that may be damaged, cut short or still growing.
class JournalReader {
 public:
  /// `label` names it in messages. Throws ReadError if it has no header or a newer version.
  JournalReader(ByteSource source, std::string label, Warn warn);
  JournalReader(const std::filesystem::path& path, Warn warn)
      : JournalReader(file_source(path), path.string(), std::move(warn)) {}
  JournalReader(const JournalReader&) = delete;
  JournalReader& operator=(const JournalReader&) = delete;

  const Header& header() const { return header_; }
  /// Covers the keys and phases of every event read so far.
  const Vocabulary& names() const { return names_; }

  /// The next event, valid until the next call, or null if there is none yet. Damage in the
  /// middle is warned of, and comes as a `gap` event.
  const Event* next();
  /// Warns if the file ends in bytes that are no whole frame. Call it after the last event.
  void check_tail() const;
  /// Reads on to the first header that knows the attempt, if the first one did not.
  std::optional<std::int64_t> find_attempt() const;

 private:
  bool next_frame();
  void read_header(std::string_view data);
  bool read_next_header();
  void read_event(ByteReader& source, EventBase& base);
  void report_damage(std::uint64_t offset);

  FrameReader frames_;
  std::string label_;
  Warn warn_;
  Header header_;
  Vocabulary names_;
  ByteReader in_;
  EventBase base_;
  std::uint64_t sequence_ = 0;
  bool gap_ = false;  // Events were lost, and the caller has not been told yet.
  Event event_;
  std::vector<Item> items_;
};

}  // namespace stepwatch::detail
