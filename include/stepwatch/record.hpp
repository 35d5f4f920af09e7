// What a run hands to its sinks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace stepwatch {

/// Counts stay exact integers; everything else is a double.
using Number = std::variant<std::int64_t, double>;

inline double to_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

/// The figures of one interval, phase or `log` call. A figure that is not known is absent.
struct Record {
  enum class Kind { interval, phase, step_time, log };
  struct Field {
    std::string key;
    Number value;
  };

  Kind kind = Kind::interval;
  std::int64_t step = 0;
  std::int64_t attempt = 0;
  double time = 0;      ///< Unix seconds.
  std::string phase{};  ///< Set in a phase's record only.
  std::vector<Field> fields{};

  /// The value of a key such as "loss/global", if the record has it.
  std::optional<Number> find(std::string_view key) const;
  /// The value of a key, as a double. Throws std::out_of_range if the record lacks it.
  double at(std::string_view key) const;
};

}  // namespace stepwatch
