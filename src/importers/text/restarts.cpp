#include "importers/text/restarts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

namespace stepwatch::detail::foreign {
namespace {

std::vector<std::size_t> leading_moments(const std::vector<Moment>& moments) {
  std::vector<std::size_t> leaders;
  for (std::size_t i = 0; i < moments.size(); ++i) {
    if (moments[i].leads) leaders.push_back(i);
  }
  return leaders;
}

// A table sorted by another column: its steps often fall, and none comes twice.
bool is_shuffled(const std::vector<Moment>& moments, const std::vector<std::size_t>& leaders) {
  std::vector<std::int64_t> steps;
  std::size_t falls = 0;
  for (const std::size_t i : leaders) {
    if (!steps.empty() && moments[i].step < steps.back()) ++falls;
    steps.push_back(moments[i].step);
  }
  if (falls * 4 < steps.size()) return false;
  std::ranges::sort(steps);
  return std::ranges::adjacent_find(steps) == steps.end();
}

// Where the step falls as the epoch rises, it counts within the epoch.
void number_across_epochs(std::vector<Moment>& moments, const Source& source) {
  std::map<double, std::int64_t> offsets;
  std::optional<Moment> before;
  std::int64_t offset = 0;
  for (Moment& moment : moments) {
    if (moment.leads && moment.epoch && is_step(*moment.epoch)) {
      if (const auto known = offsets.find(*moment.epoch); known != offsets.end()) {
        offset = known->second;
      } else if (before && *moment.epoch > *before->epoch && moment.step < before->step) {
        if (offset == 0) {
          source.warn(moment.row->line, "the step starts again each epoch; steps are numbered on");
        }
        offset =
            std::clamp(offset + before->step + (moment.step == 0 ? 1 : 0), -max_step, max_step);
      }
      offsets.emplace(*moment.epoch, offset);
      before = moment;
    }
    moment.step += offset;
  }
}

struct Restart {
  std::size_t first_moment;
  std::int64_t step;
};

// A run has restarted if it goes on from an earlier step. If it goes on from where it was, the
// one row was merely late.
std::vector<Restart> find_restarts(std::vector<Moment>& moments,
                                   const std::vector<std::size_t>& leaders, const Source& source) {
  const auto width = [](const Moment& moment) {
    return moment.row->end_cell - moment.row->first_cell;
  };
  std::vector<Restart> restarts;
  Recurring replays;
  const Moment* front = nullptr;
  for (std::size_t k = 0; k < leaders.size(); ++k) {
    Moment& moment = moments[leaders[k]];
    if (front != nullptr && moment.step < front->step) {
      const Moment* const next = k + 1 < leaders.size() ? &moments[leaders[k + 1]] : nullptr;
      moment.late = next != nullptr ? next->step > front->step : width(moment) != width(*front);
      if (moment.late) continue;
      std::size_t first = leaders[k];
      while (!moments[first - 1].leads && moments[first - 1].step <= moment.step) --first;
      restarts.push_back({first, moment.step});
      replays.note(moment.row->line, [&] {
        return fmt::format(
            "step {} follows step {}; read as a restart, which supersedes the "
            "earlier points from that step on",
            moment.step, front->step);
      });
    }
    front = &moment;
  }
  replays.report(source);
  return restarts;
}

// Returns the steps of the restarts that were not superseded in their turn.
std::vector<std::int64_t> supersede(std::vector<Moment>& moments, std::vector<Restart> restarts) {
  std::vector<std::int64_t> steps;
  std::int64_t replayed_from = std::numeric_limits<std::int64_t>::max();
  for (std::size_t i = moments.size(); i-- > 0;) {
    if (moments[i].step >= replayed_from) moments[i].row = nullptr;
    if (restarts.empty() || restarts.back().first_moment != i) continue;
    if (restarts.back().step < replayed_from) steps.push_back(replayed_from = restarts.back().step);
    restarts.pop_back();
  }
  std::erase_if(moments, [](const Moment& moment) { return moment.row == nullptr; });
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace

std::vector<std::int64_t> put_in_step_order(std::vector<Moment>& moments, const Source& source) {
  const std::vector<std::size_t> leaders = leading_moments(moments);
  std::vector<std::int64_t> restarts;
  if (!is_shuffled(moments, leaders)) {
    number_across_epochs(moments, source);
    restarts = supersede(moments, find_restarts(moments, leaders, source));
  }
  if (!std::ranges::is_sorted(moments, {}, &Moment::step)) {
    std::ranges::stable_sort(moments, {}, &Moment::step);
  }
  return restarts;
}

}  // namespace stepwatch::detail::foreign
