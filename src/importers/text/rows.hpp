// What the readers of text have in common: rows of named values, not yet tied to steps.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "importers/input.hpp"
#include "importers/text/numbers.hpp"

namespace stepwatch::detail::foreign {

/// One entry of a row as its reader found it.
struct Entry {
  std::string key;
  std::optional<Reading> reading{};  ///< Absent if the value is other text.
  std::string text{};                ///< As written, unless it was a JSON number.
};

class Rows {
 public:
  struct Cell {
    std::uint32_t key;
    double value;
  };
  struct Row {
    std::size_t line;
    std::optional<int> rank;
    std::size_t first_cell;
    std::size_t end_cell;
  };
  struct Key {
    Unit unit{};
    bool has_dates = false;
    std::size_t count = 0;
    bool english = false;  ///< Some value could be read in that convention only.
    bool continental = false;
    Recurring bad_values{};
  };
  /// How to read "1.234" and "1,234" if no other number of the file shows its convention.
  enum class Marks { english, probably_english, unknown };

  explicit Rows(const Source& source) : source_(&source) {}

  /// Adds a row. One such as {tag: "loss", value: 2} gives the key "loss", and one with a label
  /// such as {split: "val"} gives keys such as "val/loss".
  void add(std::size_t line, std::span<const Entry> entries, std::optional<int> rank = {});
  /// Gives a key the unit that its values do not state.
  void set_unit(std::string_view key, Unit unit);
  /// Settles the values that could be read in two ways, and warns of those that had no reading.
  void finish(Marks marks);

  /// A progress bar draws each step again and again.
  bool redraws = false;

  const Source& source() const { return *source_; }
  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<std::string>& names() const { return names_; }
  const Key& key(std::uint32_t index) const { return keys_[index]; }
  std::span<const Cell> cells(const Row& row) const;
  std::optional<double> find(const Row& row, std::uint32_t key) const;

 private:
  struct Doubt {
    std::size_t cell;
    double continental;
    std::size_t line;
    std::string text;
  };

  std::uint32_t intern(std::size_t line, std::string_view name);
  void add_cell(std::size_t line, std::string_view name, const Entry& entry);
  bool dates_are_continental(std::span<const Doubt> doubts) const;
  bool numbers_are_continental(std::span<const Doubt> doubts, const Key& file, Marks marks) const;

  const Source* source_;
  std::vector<std::string> names_;
  std::vector<Key> keys_;
  std::map<std::string, std::uint32_t, std::less<>> index_;
  std::vector<Row> rows_;
  std::vector<Cell> cells_;
  std::map<std::uint32_t, std::vector<Doubt>> doubts_;
};

}  // namespace stepwatch::detail::foreign
