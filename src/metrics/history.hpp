// The latest lengths of steps, data waits and phases.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>

namespace stepwatch::detail {

struct History {
  struct Point {
    std::int64_t step = 0;
    std::int64_t time_ns = 0;
  };
  static constexpr std::size_t capacity = 10'000;

  std::deque<Point> points;

  void push(Point point) {
    if (points.size() == capacity) points.pop_front();
    points.push_back(point);
  }
};

/// By "step", "data" or a phase's name.
using Histories = std::map<std::string, History, std::less<>>;

}  // namespace stepwatch::detail
