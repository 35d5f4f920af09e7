// The report of a directory that a test has written.
#pragma once

#include "helpers/temp_dir.hpp"
#include "report/report.hpp"
#include "run_data/live_run.hpp"

namespace stepwatch::test {

/// `now_unix_s` is by default long after the scripted runs.
inline detail::Report report_of(const TempDir& dir, double now_unix_s = 2e9) {
  return detail::make_report(detail::read_run(dir.path(), {}), {now_unix_s});
}

inline detail::RunStatus status_of(detail::RunDataReader& reader) {
  reader.update();
  return live_status(reader);
}

inline detail::RunStatus status_of(const TempDir& dir) {
  detail::RunDataReader reader(dir.path(), {}, true);
  return status_of(reader);
}

}  // namespace stepwatch::test
