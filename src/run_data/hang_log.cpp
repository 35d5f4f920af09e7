#include "run_data/hang_log.hpp"

#include <algorithm>
#include <set>

namespace stepwatch::detail {

void HangLog::add(const Event& event, const RankReader& reader) {
  const auto rank = static_cast<int>(event.integer(HangKey::rank).value_or(reader.rank()));
  const double now_s = reader.unix_s(event.time_ns);
  const double idle_s = seconds(event.integer(HangKey::idle_ns).value_or(0));
  const auto open = open_.find(rank);
  if (event.kind == Event::Kind::recover && open != open_.end()) {
    RecordedHang& hang = hangs_[open->second];
    hang.recovered = true;
    hang.length_s =
        rank == reader.rank() && idle_s > 0 ? idle_s : std::max(idle_s, now_s - hang.begin_unix_s);
    open_.erase(open);
  } else if (event.kind == Event::Kind::hang && open == open_.end()) {
    open_[rank] = hangs_.size();
    hangs_.push_back({.attempt = reader.attempt().number,
                      .rank = rank,
                      .step = event.number,
                      .phase = std::string(event.text),
                      .begin_unix_s = now_s - idle_s,
                      .length_s = idle_s,
                      .on_device = event.integer(HangKey::on_device) == 1});
  }
}

std::vector<RecordedHang> HangLog::hangs(const RankReader& reader) const {
  std::vector<RecordedHang> all = hangs_;
  for (const auto& [rank, index] : open_) {
    RecordedHang& hang = all[index];
    hang.length_s = std::max(hang.length_s, reader.unix_s(reader.end_ns()) - hang.begin_unix_s);
  }
  return all;
}

void add_silent_ranks(std::vector<RecordedHang>& hangs, const std::map<int, double>& last_heard) {
  const auto open = std::ranges::find(hangs, false, &RecordedHang::recovered);
  if (open == hangs.end()) return;
  const RecordedHang alarm{.attempt = open->attempt,
                           .step = open->step,
                           .begin_unix_s = open->begin_unix_s,
                           .length_s = open->length_s,
                           .silent = true};
  std::set<int> alarmed;
  for (const RecordedHang& hang : hangs) {
    if (!hang.recovered) alarmed.insert(hang.rank);
  }
  for (const auto& [rank, unix_s] : last_heard) {
    if (alarmed.contains(rank) || unix_s > alarm.begin_unix_s + alarm.length_s / 2) continue;
    hangs.emplace_back(alarm).rank = rank;
  }
}

}  // namespace stepwatch::detail
