// The fetches and passes since the last update, sorted into micro-batches.
#pragma once

#include <deque>

#include "loop/accumulated_loss.hpp"

namespace stepwatch::detail {

/// What an update was made from.
struct Accumulated {
  Amount loss{};
  BatchCounts counts{};
  int micro_batches = 0;
  bool is_unclear = false;   ///< The loss is absent since its scaling or its terms are.
  bool is_unscaled = false;  ///< A loss scaler was seen to take it.
};

class MicroBatches {
 public:
  /// `samples` is nothing if the batch's size cannot be told.
  void fetched(std::optional<std::int64_t> samples, bool keep);
  /// A call with gradients of a model that is trained.
  void forward(const Forward& fact);
  void backward(Backward&& fact, bool has_several_optimizers);
  /// With `loss_is_named`, each pass's value is the user's variable as it was then.
  Accumulated take(bool loss_is_named);

  /// The calls so far lead to no backward pass, and nor do the batches fetched, except the `kept`
  /// latest ones.
  void drop_calls() { lead_ = calls_ = 0; }
  void drop_fetches(std::size_t kept = 0);
  void drop_passes();

  bool empty() const { return passes_.empty(); }
  /// The first model to be called since the last backward pass, and how often it has been.
  Identity lead() const { return lead_; }
  std::int64_t calls() const { return static_cast<std::int64_t>(calls_); }
  std::int64_t fetches() const { return fetches_; }
  bool has_fetched_since_lead() const { return fetches_ > fetches_at_lead_; }

 private:
  struct Pass {
    Pass(Backward&& pass, bool begins) : fact(std::move(pass)), begins_micro_batch(begins) {}
    Backward fact;
    bool begins_micro_batch = false;
  };

  bool begins_micro_batch(const Backward& fact, bool has_several_optimizers) const;
  void measure(BatchCounts& counts);
  bool add_terms(std::span<const Pass> micro_batch, bool loss_is_named);

  // Of the batches that have not been trained on yet.
  std::deque<std::optional<std::int64_t>> sizes_;
  std::int64_t fetches_ = 0;
  std::int64_t fetches_at_lead_ = 0;
  bool has_whole_batch_ = false;  // A loader's, which later micro-batches may be parts of.

  Identity lead_ = 0;
  Identity input_ = 0;
  std::size_t calls_ = 0;

  std::vector<Pass> passes_;
  int count_ = 0;
  // The latest micro-batch.
  struct {
    Identity lead = 0;
    Identity input = 0;
    Identity call_site = 0;
    std::int64_t fetches = 0;
    std::size_t calls_left = 0;  // Forward passes that were made ahead, as in a pipeline.
  } latest_;
  BatchCounts counts_ahead_;  // Of each of those passes.
  std::vector<const Backward*> terms_;
  AccumulatedLoss loss_;
};

}  // namespace stepwatch::detail
