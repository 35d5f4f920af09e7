// Calls of a model that are made with gradients, and that no backward pass goes through.
#pragma once

#include "loop/facts.hpp"

namespace stepwatch::detail {

/// A step's counts are those of its first model's input. But an agent may act with gradients on, on
/// one observation, before another model trains on a batch. So the first time that a place makes a
/// step's first call, and a second model's input disagrees, the autograd graph is asked.
class UnusedCalls {
 public:
  bool is_unused(Identity place) const;

  /// The step's first call. Returns whether it is on trial.
  bool first_call(Identity place, const BatchCounts& counts);
  /// Another call of the same model.
  void first_model_again(Identity place);
  bool wants_rival() const { return trial_ && !trial_->rival; }
  void note_rival(BatchCounts counts);

  /// At a backward pass: whether to look for the first call in its graph.
  bool needs_graph();
  void note_reached() { settle(false); }
  /// At the update: the counts to take in place of the first call's, if no pass has reached that.
  std::optional<BatchCounts> take_verdict();

 private:
  struct Trial {
    Identity place = 0;
    std::optional<double> rows{};
    std::optional<BatchCounts> rival{};
  };

  void settle(bool is_unused);

  std::optional<Trial> trial_;
  std::vector<Identity> used_;
  std::vector<Identity> unused_;
};

}  // namespace stepwatch::detail
