// Several scripted ranks, whose interval summaries rank 0 journals as it does in a real job.
#pragma once

#include <deque>

#include "helpers/scripted_rank.hpp"

namespace stepwatch::test {

class ScriptedJob {
 public:
  ScriptedJob(const std::filesystem::path& dir, const detail::Job& job, bool summaries = true) {
    for (int rank = 0; rank < job.world_size; ++rank) {
      ranks.emplace_back(dir, RankSetup{.rank = rank, .job = job});
      if (summaries && job.world_size > 1) intervals_.emplace_back(ranks.back(), ranks.front());
    }
  }

  std::deque<ScriptedRank> ranks;

  /// The time at which the last rank arrives.
  double latest_s() const {
    double latest = 0;
    for (const ScriptedRank& rank : ranks) latest = std::max(latest, rank.now_s());
    return latest;
  }
  /// Every rank waits for the last one, inside `phase` if that is not empty.
  void meet(std::string_view phase = {}) {
    const double latest = latest_s();
    for (ScriptedRank& rank : ranks) {
      if (!phase.empty()) rank.begin(phase);
      rank.pass(latest - rank.now_s());
      if (!phase.empty()) rank.end();
    }
  }
  void flush() {
    for (ScriptedRank& rank : ranks) rank.flush();
  }
  void close() {
    for (ScriptedRank& rank : ranks) rank.close();
    ranks.front().flush();
  }
  /// Leaves what rank 0 has on its own disk.
  void unshare_disk() {
    for (std::size_t i = 1; i < ranks.size(); ++i) std::filesystem::remove(ranks[i].path());
  }

 private:
  class Intervals final : detail::IntervalAggregator::Listener {
   public:
    Intervals(ScriptedRank& rank, ScriptedRank& lead)
        : rank_(rank),
          lead_(lead),
          timeline_(rank.header().setup.job.untimed_steps, &rank.names.keys, aggregator_),
          aggregator_(rank.header().setup, rank.names, timeline_, *this) {
      rank.tap = [this](const Event& event) {
        if (event.kind != Event::Kind::summary) timeline_.apply(event);
      };
    }

   private:
    void on_summary(const detail::Summary& summary, std::int64_t /*ticket*/) override {
      lead_.write({.kind = Event::Kind::summary, .text = detail::encode(summary, rank_.names)});
    }
    void on_record(Record /*record*/) override {}

    ScriptedRank& rank_;
    ScriptedRank& lead_;
    detail::Timeline timeline_;
    detail::IntervalAggregator aggregator_;
  };

  std::deque<Intervals> intervals_;
};

}  // namespace stepwatch::test
