#include "loop/micro_batches.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace stepwatch::detail {
namespace {

// Beyond so many, backward passes are for something other than an update.
constexpr std::size_t most_passes = 4096;
constexpr std::size_t most_sizes = 256;
// Accelerate's loader and prefetchers are a batch or two ahead of the model.
constexpr std::size_t most_fetched_ahead = 2;
constexpr std::array count_members = {&BatchCounts::samples, &BatchCounts::tokens,
                                      &BatchCounts::padded_tokens, &BatchCounts::loss_tokens};

Amount take_sum(std::deque<std::optional<std::int64_t>>& sizes, std::size_t count) {
  std::optional<std::int64_t> total = 0;
  for (; count > 0 && !sizes.empty(); --count, sizes.pop_front())
    total = total && sizes.front() ? std::optional(*total + *sizes.front()) : std::nullopt;
  return total ? Value(*total) : Value();
}

bool have_same_divisors(const Backward& one, const Backward& other) {
  return one.scaling && other.scaling && !one.scaling->divisors.empty() &&
         one.scaling->divisors == other.scaling->divisors;
}

}  // namespace

void MicroBatches::fetched(std::optional<std::int64_t> samples, bool keep) {
  ++fetches_;
  if (!keep) return;
  drop_fetches(most_sizes - 1);
  sizes_.push_back(samples);
}

void MicroBatches::drop_fetches(std::size_t kept) {
  while (sizes_.size() > kept) sizes_.pop_front();
}

void MicroBatches::drop_passes() {
  passes_.clear();
  count_ = 0;
  has_whole_batch_ = false;
}

void MicroBatches::forward(const Forward& fact) {
  if (lead_ == 0) {
    lead_ = fact.model;
    fetches_at_lead_ = fetches_;
  }
  if (lead_ != fact.model) return;
  ++calls_;
  input_ = fact.input;
}

void MicroBatches::backward(Backward&& fact, bool has_several_optimizers) {
  if (passes_.size() == most_passes) drop_passes();
  // Gradients that are cleared between passes from one line have been moved to a buffer, as under
  // ZeRO. Those from another line were an attack's or a probe's, and were thrown away.
  const bool were_thrown_away = !empty() && fact.was_cleared &&
                                fact.call_site != passes_.back().fact.call_site &&
                                !have_same_divisors(fact, passes_.back().fact);
  const bool is_same_batch = were_thrown_away && fetches_ > 0 && latest_.fetches == fetches_;
  if (is_same_batch) fact.counts = passes_.front().fact.counts;
  if (were_thrown_away) drop_passes();

  const bool begins = empty() || begins_micro_batch(fact, has_several_optimizers);
  if (begins && !empty() && calls_ == 0 && latest_.calls_left > 0) {
    --latest_.calls_left;
    fact.counts = counts_ahead_;
  } else if (begins) {
    const std::size_t sizes_before = sizes_.size();
    if (!is_same_batch) measure(fact.counts);
    // If the loader's sizes were used, they cover all the calls.
    const bool covers_all = sizes_.size() != sizes_before || has_whole_batch_;
    const std::size_t calls_left =
        (empty() ? 0 : latest_.calls_left) + (calls_ > 0 ? calls_ - 1 : 0);
    latest_ = {lead_, input_, fact.call_site, fetches_, calls_left};
    if (calls_left > 0) counts_ahead_ = covers_all ? BatchCounts() : fact.counts;
  }
  // Sharpness-aware training takes the same batch again.
  const bool repeats =
      !begins && calls_ > 0 && lead_ == latest_.lead && input_ != 0 && input_ == latest_.input;
  count_ += begins ? 1 : 0;
  if (!repeats) passes_.emplace_back(std::move(fact), begins);
  drop_calls();
}

bool MicroBatches::begins_micro_batch(const Backward& fact, bool has_several_optimizers) const {
  if (latest_.fetches != fetches_) return true;
  const bool is_same_line = fact.call_site == latest_.call_site || latest_.call_site == 0;
  if (calls_ == 0 && latest_.calls_left > 0) {
    // A pipeline makes its last backward passes from another line.
    return is_same_line || count_ > 1 || (!fact.is_scalar && !passes_.back().fact.is_scalar);
  }
  // Without a call of the first model, it is a term or a chunk of the same loss.
  if (latest_.lead != 0 && lead_ != latest_.lead) return false;
  // A GAN's real and fake halves are one loss.
  return is_same_line || (calls_ > 0 && !(has_several_optimizers && count_ == 1));
}

// A loader's batch sizes are surer than the shape of the model's input.
void MicroBatches::measure(BatchCounts& counts) {
  const std::optional<double> rows = counts.samples.number();
  const auto is_rows = [&](auto size) { return size && static_cast<double>(*size) == rows; };
  if (std::ranges::any_of(sizes_, is_rows)) {
    if (calls_ > 1 && sizes_.size() > 1) {
      counts = {.samples = take_sum(sizes_, calls_)};
    } else {
      sizes_.pop_front();
    }
    drop_fetches(most_fetched_ahead);
  } else if (counts.is_stated) {
    sizes_.clear();
  } else if (!sizes_.empty()) {
    counts.samples = take_sum(sizes_, sizes_.size());
    has_whole_batch_ = true;
  } else if (has_whole_batch_) {
    counts.samples = Value(0);
  } else if (counts.may_be_time_first && fetches_ == 0) {
    counts.samples = {};
  }
}

// Returns false if the loss cannot be told from its passes.
bool MicroBatches::add_terms(std::span<const Pass> passes, bool loss_is_named) {
  const Backward& last = passes.back().fact;
  if (passes.size() > 1 && !loss_is_named) {
    // Chunks of a loss are back-propagated up to the trunk's output, and a last pass takes their
    // gradients through the trunk. Its own value repeats theirs, or means nothing.
    const bool all_freed = std::ranges::none_of(passes, [](auto& p) { return p.fact.keeps_graph; });
    const bool follows_chunks = all_freed && passes.size() > 2 &&
                                passes[0].fact.call_site == passes[1].fact.call_site &&
                                passes[0].fact.call_site != last.call_site;
    const bool relays =
        !last.is_scalar || (all_freed && last.scaling && last.scaling->is_custom_function &&
                            passes[0].fact.call_site != last.call_site);
    if (follows_chunks && !relays) return false;
    passes = passes.first(passes.size() - (relays ? 1 : 0));
  }
  for (const Pass& pass : loss_is_named ? passes.last(1) : passes) terms_.push_back(&pass.fact);
  return true;
}

Accumulated MicroBatches::take(bool loss_is_named) {
  Accumulated all{.micro_batches = count_, .is_unscaled = passes_.front().fact.is_unscaled};
  terms_.clear();
  // Nothing shows which of several returned gradients the update is made from.
  all.is_unclear =
      passes_.size() > 1 && !loss_is_named &&
      std::ranges::any_of(passes_, [](const Pass& pass) { return pass.fact.is_probe; });
  for (auto first = passes_.begin(); first != passes_.end();) {
    const auto last = std::ranges::find_if(first + 1, passes_.end(), &Pass::begins_micro_batch);
    all.is_unclear |= !add_terms({first, last}, loss_is_named);
    first = last;
  }
  if (!all.is_unclear &&
      std::ranges::none_of(terms_, [](auto* t) { return t->loss.is_absent(); })) {
    all.loss = loss_.mean(terms_, count_);
    all.is_unclear = all.loss.is_absent();
  }

  if (count_ == 1) {
    all.counts = std::move(passes_.front().fact.counts);
  } else {
    for (const auto member : count_members) {
      std::vector<Amount> parts;
      for (const Pass& pass : passes_) {
        if (pass.begins_micro_batch) parts.push_back(pass.fact.counts.*member);
      }
      all.counts.*member = Amount::sum(std::move(parts));
    }
  }
  drop_passes();
  return all;
}

}  // namespace stepwatch::detail
