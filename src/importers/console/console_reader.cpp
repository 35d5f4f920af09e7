// Console output: the lines that have a step, among any others.
#include <fmt/format.h>

#include <map>

#include "importers/console/console_line.hpp"
#include "importers/console/progress.hpp"
#include "importers/key_names.hpp"
#include "importers/text/characters.hpp"
#include "importers/text/decode.hpp"
#include "importers/text/readers.hpp"
#include "support/text.hpp"

namespace stepwatch::detail::foreign {
namespace {

std::string last_words(const Pair& pair, std::size_t count) {
  std::string key;
  for (const std::string_view word :
       std::span(pair.words).last(std::min(count, pair.words.size()))) {
    key.append(key.empty() ? "" : " ").append(word);
  }
  return key;
}

// Words before the first pair may be any prose, and a key before "=" is one word.
std::string key_of(const Pair& pair, bool first) {
  constexpr std::size_t longest = 6;
  if (!first && pair.sign != '=') return last_words(pair, longest);
  const std::size_t own = pair.words.back().starts_with('(') ? 2 : 1;
  const std::string_view before =
      pair.words.size() > own ? pair.words.end()[-1 - static_cast<int>(own)] : "";
  const bool qualified = names_evaluation(before) || is_one_of(before, "train training step");
  return last_words(pair, qualified ? own + 1 : own);
}

// The word just before the first key, if it marks an evaluation: "[eval] step 10".
std::string evaluation_label(std::string_view line, const Pair& first) {
  const std::string_view key = first.words.back();
  if (step_name(key) == StepName::no) return "";
  std::string_view before = line.substr(0, key.data() - line.data());
  for (int skipped = 0; skipped < 3; ++skipped) {
    while (!before.empty() && !is_letter(before.back())) before.remove_suffix(1);
    const std::size_t start = before.find_last_of(" \t[(|:") + 1;
    const std::string_view word = before.substr(start);
    if (names_evaluation(word)) return std::string(word);
    if (!is_one_of(word, "at after results global")) break;
    before = before.substr(0, start);
  }
  return "";
}

class ConsoleReader {
 public:
  ConsoleReader(const ForeignOptions& options, Rows& rows, Progress* progress)
      : options_(options), rows_(rows), progress_(progress) {}

  /// Returns whether any line has a step that is not an epoch.
  bool read(std::string_view text) {
    Lines lines(text, rows_.source());
    while (const auto line = lines.next()) read_line(lines.number(), *line);
    return has_steps_;
  }

 private:
  void read_line(std::size_t number, std::string_view raw) {
    auto [line, rank, timestamp] = without_prefixes(raw);
    if (progress_ != nullptr) progress_->number(line, rank.value_or(0));
    const std::vector<Pair> pairs = find_pairs(line);
    entries_.clear();
    const Pair* step = nullptr;
    bool has_value = false;
    bool is_epoch = false;
    for (const Pair& pair : pairs) {
      std::string key = step_key_of(pair, &pair == pairs.data());
      if (key.empty()) {
        key = key_of(pair, &pair == pairs.data());
        has_value = true;
      } else if (step == nullptr || step_name(key) > StepName::epoch) {
        step = &pair;
        is_epoch = step_name(key) == StepName::epoch;
      }
      if (key.size() <= max_key_bytes)
        entries_.push_back({key, pair.reading, std::string(pair.text)});
    }
    if (step == nullptr || !has_value) return;
    if (!place(evaluation_label(line, pairs[0]), *step, rank.value_or(0))) return;
    if (timestamp) entries_.push_back(past_midnight(std::move(*timestamp)));
    rows_.add(number, entries_, rank);
    has_steps_ |= !is_epoch;
  }

  // The words that name a step, or nothing. Only at the start of a line may prose come first.
  std::string step_key_of(const Pair& pair, bool first) {
    if (pair.reading.unit.of != Unit::Of::nothing) return "";
    for (std::size_t count = std::min<std::size_t>(pair.words.size(), 3); count > 0; --count) {
      const std::size_t before = pair.words.size() - count;
      if (before > 0 && is_one_of(pair.words[before - 1], "per warmup accumulation max total"))
        break;
      if (before > 0 && !first && !is_one_of(pair.words[before - 1], "at")) continue;
      std::string key = last_words(pair, count);
      if (key.size() > max_key_bytes) continue;
      auto known = is_step_key_.find(key);
      if (known == is_step_key_.end()) {
        const bool is_key = step_name(key) != StepName::no || same_name(key, options_.step_key);
        known = is_step_key_.emplace(key, is_key).first;
      }
      if (!known->second) continue;
      // "Train step", "step" and "STEP" are one key.
      return options_.step_key.empty() ? lower_case(key) : key;
    }
    return "";
  }

  // Labels an evaluation's line. Returns false if its step counts the evaluation's own batches.
  bool place(std::string_view label, const Pair& step, int rank) {
    if (label.empty()) {
      training_step_[rank] = step.reading.value;
      return true;
    }
    const auto training = training_step_.find(rank);
    if (training != training_step_.end() && step.reading.value < training->second) return false;
    entries_.push_back({"phase", std::nullopt, lower_case(label)});
    return true;
  }

  // A time of day without a date falls back to zero each night.
  Entry past_midnight(Entry timestamp) {
    constexpr double day_s = 86400;
    Reading& reading = *timestamp.reading;
    if (reading.is_date) return timestamp;
    if (reading.value + days_s_ < last_clock_s_ - day_s / 2) days_s_ += day_s;
    reading.value += days_s_;
    last_clock_s_ = reading.value;
    reading.is_date = true;
    return timestamp;
  }

  const ForeignOptions& options_;
  Rows& rows_;
  Progress* progress_;
  bool has_steps_ = false;
  std::vector<Entry> entries_;
  std::map<std::string, bool> is_step_key_;  // Remembers `step_name`, which is slow.
  std::map<int, double> training_step_;      // The latest of each rank.
  double days_s_ = 0;
  double last_clock_s_ = 0;
};

}  // namespace

bool read_console(std::string_view text, const ForeignOptions& options, Rows& rows) {
  const bool has_steps = ConsoleReader(options, rows, nullptr).read(text);
  const Source& source = rows.source();
  if (auto progress =
          has_steps || !options.step_key.empty() ? std::nullopt : Progress::find(text, source)) {
    Rows counted(source);
    if (ConsoleReader(options, counted, &*progress).read(text) && !progress->is_unrelated()) {
      source.warn(0, fmt::format("no key is named like a step, so steps are counted from 'n/{0}', "
                                 "{0} to an epoch; see --step-key",
                                 progress->total()));
      rows = std::move(counted);
      rows.redraws = true;
    }
  }
  rows.finish(Rows::Marks::english);
  return !rows.rows().empty();
}

}  // namespace stepwatch::detail::foreign
