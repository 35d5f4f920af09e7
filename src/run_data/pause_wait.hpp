// One rank's pause pauses the job, but the other ranks spend it inside a step, waiting.
#pragma once

#include <algorithm>

namespace stepwatch::detail {

/// One rank's times over some stretch of a run.
struct RankTime {
  double train_s = 0;
  double pause_s = 0;
};

/// How much of `rank`'s training time was a wait for `lead`, the rank that paused longest: what it
/// has more of than that rank, as far as it paused less.
inline double pause_wait_s(RankTime rank, RankTime lead) {
  return std::max(std::min(rank.train_s - lead.train_s, lead.pause_s - rank.pause_s), 0.0);
}

}  // namespace stepwatch::detail
