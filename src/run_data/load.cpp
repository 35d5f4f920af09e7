#include "stepwatch/load.hpp"

#include <algorithm>

#include "importers/foreign_log.hpp"
#include "journal/records.hpp"
#include "journal/run_directory.hpp"

namespace stepwatch {
namespace {

struct LoadedPoint {
  std::int64_t step;
  std::int64_t attempt;
  double value;
};

// A step keeps the points of the last attempt that has any there, such as an evaluation that was
// done both before a checkpoint and after the resume.
Series in_step_order(std::vector<LoadedPoint>& points) {
  std::ranges::stable_sort(points, {}, &LoadedPoint::step);
  Series series;
  for (auto point = points.begin(); point != points.end(); ++point) {
    const auto next_step =
        std::ranges::upper_bound(point, points.end(), point->step, {}, &LoadedPoint::step);
    if (point->attempt != std::prev(next_step)->attempt) continue;
    series.steps.push_back(point->step);
    series.values.push_back(point->value);
  }
  return series;
}

std::map<std::string, Series> load_run(const std::filesystem::path& dir, const detail::Warn& warn) {
  std::map<std::string, std::vector<LoadedPoint>> points;
  detail::read_records(dir, warn, [&](const Record& record) {
    const auto add = [&](const std::string& key, double value) {
      points[key].push_back({record.step, record.attempt, value});
    };
    const bool interval = record.kind == Record::Kind::interval;
    if (interval) {
      add("attempt", static_cast<double>(record.attempt));
      add("time", record.time);
    }
    for (const auto& [key, value] : record.fields) {
      if (interval || key != "ranks") add(key, to_double(value));
    }
  });
  std::map<std::string, Series> curves;
  for (auto& [key, list] : points) curves[key] = in_step_order(list);
  return curves;
}

}  // namespace

std::map<std::string, Series> load(const std::filesystem::path& path,
                                   const std::function<void(std::string_view)>& on_warning) {
  const detail::Warn warn = on_warning ? on_warning : detail::print_warning;
  if (detail::is_run_directory(path)) return load_run(path, warn);
  return detail::all_series(detail::read_foreign_log(path, {}, warn));
}

}  // namespace stepwatch
