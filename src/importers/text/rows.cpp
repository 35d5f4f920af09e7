#include "importers/text/rows.hpp"

#include <fmt/format.h>

#include <cmath>

#include "importers/key_names.hpp"
#include "importers/text/characters.hpp"

namespace stepwatch::detail::foreign {
namespace {

const Entry* find_text(std::span<const Entry> entries, std::string_view keys) {
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
    return !entry.reading && !entry.text.empty() && is_one_of(entry.key, keys);
  });
  return found == entries.end() ? nullptr : &*found;
}

// Whether a key of an evaluation's row would be taken for training's.
bool needs_label(std::string_view key) {
  return !is_evaluation_key(key) && !is_one_of(key, "attempt rank ranks") &&
         step_name(key) == StepName::no;
}

}  // namespace

void Rows::add(std::size_t line, std::span<const Entry> entries, std::optional<int> rank) {
  const Entry* const tag = find_text(entries, "tag metric key name variable");
  const Entry* label = find_text(entries, "split mode phase stage");
  if (label != nullptr && !names_evaluation(label->text)) label = nullptr;
  const std::size_t first = cells_.size();
  for (const Entry& entry : entries) {
    const std::string& name =
        tag != nullptr && is_one_of(entry.key, "value") ? tag->text : entry.key;
    const bool is_moment = entry.reading && (entry.reading->is_date || entry.reading->value > 1e9);
    if (label != nullptr && needs_label(name) &&
        !(is_moment && time_name(name).role != TimeName::Role::none)) {
      add_cell(line, label->text + "/" + name, entry);
    } else {
      add_cell(line, name, entry);
    }
  }
  if (cells_.size() > first) rows_.push_back({line, rank, first, cells_.size()});
}

void Rows::add_cell(std::size_t line, std::string_view name, const Entry& entry) {
  if (!entry.reading && is_absent(entry.text)) return;
  const std::uint32_t index = intern(line, name);
  Key& key = keys_[index];
  if (!entry.reading) {
    key.bad_values.note(line, [&] {
      return fmt::format("{} under {} is not a number; skipped", excerpt(entry.text),
                         excerpt(name));
    });
    return;
  }
  const Reading& reading = *entry.reading;
  if (key.unit.of == Unit::Of::nothing) key.unit = reading.unit;
  const double factor = reading.unit.of == key.unit.of ? reading.unit.size / key.unit.size : 1;
  ++key.count;
  key.has_dates |= reading.is_date;
  key.english |= reading.spelling == Reading::Spelling::english;
  key.continental |= reading.spelling == Reading::Spelling::continental;
  if (reading.spelling == Reading::Spelling::either) {
    doubts_[index].push_back({cells_.size(), reading.continental * factor, line, entry.text});
  }
  cells_.push_back({index, reading.value * factor});
}

std::uint32_t Rows::intern(std::size_t line, std::string_view name) {
  if (const auto found = index_.find(name); found != index_.end()) return found->second;
  source_->check_new_key(line, name, names_.size());
  const auto index = static_cast<std::uint32_t>(names_.size());
  index_.emplace(name, index);
  names_.emplace_back(name);
  keys_.emplace_back();
  return index;
}

void Rows::set_unit(std::string_view key, Unit unit) { keys_[intern(0, key)].unit = unit; }

// Both readings agree within a day. Across days, the wrong one jumps by a month.
bool Rows::dates_are_continental(std::span<const Doubt> doubts) const {
  const Doubt& first = doubts.front();
  const Doubt& last = doubts.back();
  const bool day_first = std::abs(last.continental - first.continental) + 1 <
                         std::abs(cells_[last.cell].value - cells_[first.cell].value);
  source_->warn(first.line,
                fmt::format("{} may have the day or the month first; read with the {} first "
                            "(write dates as 2024-01-31 to be sure)",
                            excerpt(first.text), day_first ? "day" : "month"));
  return day_first;
}

bool Rows::numbers_are_continental(std::span<const Doubt> doubts, const Key& file,
                                   Marks marks) const {
  const Doubt& first = doubts.front();
  const std::string& name = names_[cells_[first.cell].key];
  if (step_name(name) > StepName::epoch) return first.continental > cells_[first.cell].value;
  if (file.english != file.continental) return file.continental;
  if (marks == Marks::english) return false;
  const auto describe = [&](const Doubt& doubt) {
    return fmt::format("{} under {} may be {} or {}", excerpt(doubt.text), excerpt(name),
                       cells_[doubt.cell].value, doubt.continental);
  };
  for (const Doubt& doubt : doubts) {
    if (doubt.text.find(',') == std::string::npos) continue;
    source_->fail(
        doubt.line,
        describe(doubt) + "; save the file with decimal points and no thousands separators");
  }
  if (marks == Marks::unknown) source_->warn(first.line, describe(first) + "; read as the former");
  return false;
}

void Rows::finish(Marks marks) {
  Key file;
  for (const Key& key : keys_) {
    if (key.count > 0) key.bad_values.report(*source_);
    file.english |= key.english && !key.has_dates;
    // In English text, "0,1" is more likely a list than a number, unless it keeps coming.
    file.continental |=
        key.continental && !key.has_dates && (marks != Marks::english || key.count > 1);
  }
  for (const auto& [index, doubts] : doubts_) {
    const Key& key = keys_[index];
    const bool continental = key.english != key.continental ? key.continental
                             : key.has_dates ? dates_are_continental(doubts)
                                             : numbers_are_continental(doubts, file, marks);
    if (!continental) continue;
    for (const Doubt& doubt : doubts) cells_[doubt.cell].value = doubt.continental;
  }
  doubts_.clear();
}

std::span<const Rows::Cell> Rows::cells(const Row& row) const {
  return std::span(cells_).subspan(row.first_cell, row.end_cell - row.first_cell);
}

std::optional<double> Rows::find(const Row& row, std::uint32_t key) const {
  for (const Cell& cell : cells(row)) {
    if (cell.key == key) return cell.value;
  }
  return std::nullopt;
}

}  // namespace stepwatch::detail::foreign
