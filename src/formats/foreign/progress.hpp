// Steps for console output that only counts batches: "[10/300]", or a bar of tqdm or Keras.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/foreign/source.hpp"

namespace stepwatch::detail::foreign {

/// The length of an epoch: the total that most of the text's counters have, if several do.
std::optional<int> usual_total(std::string_view text, const Source& source);

class Progress {
 public:
  explicit Progress(int total) : total_(total) {}

  /// Puts a step on a line that has the training loop's counter, or that sums up an epoch, and
  /// empties any other. The line must have lost its rank and timestamp.
  void number(std::string& line, int rank);

 private:
  struct Place {
    int first_epoch = 1;      // 0 once an epoch 0 is seen.
    std::int64_t passes = 0;  // Whole epochs so far.
    std::int64_t batch = 0;
    std::optional<std::int64_t> step;
  };

  int total_;
  std::map<int, Place> places_;  // By rank.
};

}  // namespace stepwatch::detail::foreign
