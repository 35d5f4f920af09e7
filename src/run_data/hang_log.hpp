// The hangs that one journal tells of: its rank's, and in rank 0's those of the others too.
#pragma once

#include "journal/rank_reader.hpp"
#include "run_data/run_data.hpp"

namespace stepwatch::detail {

class HangLog {
 public:
  /// Takes a `hang` or a `recover`.
  void add(const Event& event, const RankReader& reader);
  /// One that has not ended lasts to the end of the journal.
  std::vector<RecordedHang> hangs(const RankReader& reader) const;

 private:
  std::vector<RecordedHang> hangs_;
  std::map<int, std::size_t> open_;  // By rank.
};

/// A rank that died raises no alarm of its own: its journal ends when the others begin to wait.
/// This adds one for each such rank. `last_heard` has the Unix time of each that did not close.
void add_silent_ranks(std::vector<RecordedHang>& hangs, const std::map<int, double>& last_heard);

}  // namespace stepwatch::detail
