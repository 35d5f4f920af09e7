// Text, and the batches that are cut from it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "model.hpp"

namespace byte_lm {

/// One rank's view of a text. The ranks share out the batches that one process would have had.
class Dataset {
 public:
  /// Reads a file, or the Markdown files of a directory, and holds a tenth out for evaluation.
  Dataset(const std::filesystem::path& path, int rank, int world_size);

  /// Depends on `step` alone, so a resumed run sees what an unbroken one would have.
  std::vector<Example> training_batch(std::int64_t step) const;
  std::vector<Example> held_out() const;

 private:
  std::string training_;
  std::string held_out_;
  std::size_t rank_;
  std::size_t world_size_;
};

}  // namespace byte_lm
