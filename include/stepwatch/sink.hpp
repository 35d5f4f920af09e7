// Where records go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "stepwatch/record.hpp"

namespace stepwatch {

/// What a sink is told of its run.
struct RunInfo {
  std::filesystem::path dir{};
  int rank = 0;
  int world_size = 1;
  std::int64_t attempt = 0;
  bool all_ranks = false;
  std::optional<std::int64_t> total_steps{};
  std::string config{};  ///< A JSON object, or empty.
};

/// A destination for records. Each sink is called on a thread of its own, one call at a time,
/// and may block or throw: neither training nor another sink waits for it.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Called first. If it throws it is tried again later, and records queue up meanwhile.
  virtual void open(const RunInfo& /*info*/) {}
  /// The attempt's first step is done. It supersedes earlier attempts from this step on.
  virtual void first_step(std::int64_t /*step*/, double /*seconds*/) {}
  /// Takes one record. If it throws, the record is counted as dropped.
  virtual void write(const Record& record) = 0;
  /// Called after each batch of records. If it throws it is tried again later.
  virtual void flush() {}
  /// Called last.
  virtual void close() {}
};

}  // namespace stepwatch
