// Everything that a report says, before it is given a form.
#pragma once

#include "analysis/finding.hpp"
#include "analysis/table.hpp"

namespace stepwatch::detail {

/// Percentiles are by nearest rank, with each step of a longer row taken at that row's mean.
struct StepTimes {
  double mean = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
};

struct Report {
  RunTable table;
  /// "finished", "running" or "interrupted". Empty for a foreign log.
  std::string state{};
  std::optional<StepTimes> step_s{};
  std::optional<double> tokens_per_s{};
  std::optional<double> goodput{};
  std::vector<Finding> findings{};
  std::string verdict{};
  /// What this report cannot tell, and why.
  std::vector<std::string> notes{};
};

/// A journal that has been quiet for longer has no live writer.
double heartbeat_limit_s();

Report make_report(RunTable table, double now_unix_s);

}  // namespace stepwatch::detail
