// What a checkpoint keeps of a run.
#pragma once

#include <cstdint>
#include <string>

namespace stepwatch {

/// Totals, histories and the open interval, as of `step`. Store all three members as they are.
struct State {
  std::int64_t version = 0;
  std::int64_t step = 0;
  std::string data{};  ///< ASCII.
};

}  // namespace stepwatch
