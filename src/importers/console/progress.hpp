// Steps for console output that only counts batches: "[10/300]", or a bar of tqdm or Keras.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "importers/input.hpp"

namespace stepwatch::detail::foreign {

class Progress {
 public:
  /// Follows the counter that is most likely the training loop's, if the text has any.
  static std::optional<Progress> find(std::string_view text, const Source& source);

  /// The length of an epoch.
  int total() const { return total_; }

  /// Puts a step on a line that has the counter, or that sums up an epoch, and empties any other.
  /// The line must have lost its rank and timestamp.
  void number(std::string& line, int rank);

  /// Epochs went by while the counter stood still, so it counts something else.
  bool is_unrelated() const { return still_epochs_ > moving_epochs_; }

 private:
  struct Place {
    std::int64_t passes = 0;  // Whole epochs so far.
    std::int64_t batch = 0;
    std::optional<std::int64_t> step;
    std::optional<int> summed_epoch;
    std::optional<std::int64_t> summed_step;
  };

  Progress(int total, std::optional<int> first_epoch) : total_(total), first_epoch_(first_epoch) {}
  void number_summary(std::string& line, Place& place);

  int total_;
  std::optional<int> first_epoch_;  // 0 or 1, if the counter's lines name their epoch.
  std::map<int, Place> places_;     // By rank.
  std::int64_t still_epochs_ = 0;
  std::int64_t moving_epochs_ = 0;
};

}  // namespace stepwatch::detail::foreign
