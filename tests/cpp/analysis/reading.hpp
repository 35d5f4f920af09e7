// The report of a directory that a test has written.
#pragma once

#include "analysis/report.hpp"
#include "analysis/source.hpp"
#include "helpers/temp_dir.hpp"

namespace stepwatch::test {

/// `now_unix_s` is by default long after the scripted runs.
inline detail::Report report_of(const TempDir& dir, double now_unix_s = 2e9) {
  return detail::make_report(detail::read_table(dir.path(), {}), {now_unix_s});
}

}  // namespace stepwatch::test
