#include "loop/unused_calls.hpp"

#include "loop/identities.hpp"

namespace stepwatch::detail {

bool UnusedCalls::is_unused(Identity place) const { return has(unused_, place); }

bool UnusedCalls::first_call(Identity place, const BatchCounts& counts) {
  trial_.reset();
  if (has(used_, place)) return false;
  trial_ = {place, counts.samples.number()};
  return true;
}

void UnusedCalls::first_model_again(Identity place) {
  if (trial_ && trial_->place != place) trial_.reset();
}

void UnusedCalls::note_rival(BatchCounts counts) {
  if (trial_) trial_->rival = std::move(counts);
}

bool UnusedCalls::needs_graph() {
  if (!trial_) return false;
  const auto other_rows = trial_->rival ? trial_->rival->samples.number() : std::nullopt;
  if (!other_rows || other_rows == trial_->rows) settle(false);
  return trial_.has_value();
}

std::optional<BatchCounts> UnusedCalls::take_verdict() {
  if (!trial_ || !trial_->rival) return std::nullopt;
  std::optional<BatchCounts> counts = std::move(trial_->rival);
  settle(true);
  return counts;
}

void UnusedCalls::settle(bool is_unused) {
  // A script may make a model for each step.
  constexpr std::size_t most_places = 64;
  std::vector<Identity>& places = is_unused ? unused_ : used_;
  if (places.size() == most_places) places.clear();
  if (trial_) places.push_back(trial_->place);
  trial_.reset();
}

}  // namespace stepwatch::detail
