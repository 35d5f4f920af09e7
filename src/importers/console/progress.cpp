#include "importers/console/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "importers/console/console_line.hpp"
#include "importers/key_names.hpp"
#include "importers/text/characters.hpp"
#include "importers/text/decode.hpp"
#include "importers/text/numbers.hpp"
#include "support/text.hpp"

namespace stepwatch::detail::foreign {
namespace {

struct Counter {
  int batch = 0;
  int total = 0;
  std::string_view before;
  std::string_view label;  // Of tqdm's bar.
  std::string_view after;
};

bool mentions_evaluation(std::string_view text) {
  while (!text.empty()) {
    take_while(text, [](char byte) { return !is_letter(byte); });
    if (names_evaluation(take_while(text, is_letter))) return true;
  }
  return false;
}

// What stands before " 40%|".
std::string_view label_in(std::string_view before) {
  const std::size_t bar = before.find("%|");
  if (bar == std::string_view::npos) return {};
  before = before.substr(0, bar);
  return before.substr(0, before.find_last_not_of("0123456789") + 1);
}

// Removes a bar, and tqdm's times spent and left: "[=====>....]", "━━━━", "[00:05<00:10,".
std::string_view without_bar(std::string_view text) {
  take_while(text, [](char byte) { return is_blank(byte) || !is_ascii(byte) || byte == ']'; });
  if (take(text, "[")) {
    take_while(text, [](char byte) { return !is_letter(byte) && byte != ',' && byte != ']'; });
  }
  // Keras's time left, or spent.
  std::string_view rest = text;
  take_while(rest, [](char byte) { return is_blank(byte) || byte == '-' || byte == ']'; });
  return !take_while(rest, is_digit).empty() && take(rest, "s ") ? rest : text;
}

// tqdm turns its rate over when it falls under one a second, which would make it another key.
std::string with_one_rate(std::string_view text) {
  std::string_view rest = text;
  take_while(rest, [](char byte) { return is_blank(byte) || byte == ','; });
  std::string_view digits =
      take_while(rest, [](char byte) { return is_digit(byte) || byte == '.'; });
  const auto number = take_number(digits);
  const std::string_view unit =
      take_while(rest, [](char byte) { return is_letter(byte) || byte == '/'; });
  const bool turned = is_one_of(unit, "s/it s/batch s/step");
  if (!number || !(number->value > 0) || !(turned || is_one_of(unit, "batch/s step/s")))
    return std::string(text);
  return fmt::format("{:.6f}it/s{}", turned ? 1 / number->value : number->value, rest);
}

// A counter stands in brackets or by a bar. One of epochs, as in "Epoch [1/5]", is passed over.
std::optional<Counter> find_counter(std::string_view line) {
  constexpr std::size_t reach_bytes = 1024;
  for (std::size_t slash = line.find('/'); slash < reach_bytes; slash = line.find('/', slash + 1)) {
    std::size_t start = slash;
    while (start > 0 && is_digit(line[start - 1])) --start;
    std::string_view after = line.substr(slash + 1);
    take_while(after, is_blank);
    const std::string_view total = take_while(after, is_digit);
    if (start == slash || total.empty() || slash - start > 9 || total.size() > 9) continue;
    const std::string_view before = trimmed(line.substr(0, start));
    const char next = peek(trimmed(after));
    const bool bracketed = before.ends_with('[') && next == ']';
    const bool by_bar =
        (before.empty() || before.ends_with('|')) && (next == '[' || !is_ascii(next));
    const std::string label = lower_case(before.substr(0, before.find_last_not_of("[: ") + 1));
    if (!(bracketed || by_bar) || label.ends_with("epoch")) continue;
    const Counter counter{small_number(line.substr(start, slash - start)), small_number(total),
                          before, label_in(before), without_bar(after)};
    // Such as "Downloading" or "Map".
    const bool other_work =
        std::ranges::any_of(counter.label, is_letter) &&
        !contains_any(counter.label, {"epoch", "train", "loss", "iter", "step", "batch"});
    if (other_work || counter.batch > counter.total || mentions_evaluation(before)) break;
    return counter;
  }
  return std::nullopt;
}

// "Epoch 3", "epoch: [3]", "Epoch(train) [3]".
std::optional<int> find_epoch(std::string_view text) {
  const std::size_t at = lower_case(text).find("epoch");
  if (at == std::string::npos) return std::nullopt;
  text.remove_prefix(at + std::string_view("epoch").size());
  take(text, "(train)");
  take_while(text, [](char byte) {
    return is_blank(byte) || std::string_view(":=['\"").find(byte) != std::string_view::npos;
  });
  const std::string_view digits = take_while(text, is_digit);
  return digits.empty() || digits.size() > 6 ? std::nullopt : std::optional(small_number(digits));
}

}  // namespace

std::optional<Progress> Progress::find(std::string_view text, const Source& source) {
  struct Seen {
    bool of_training = false;
    std::size_t lines = 0;
    std::optional<int> first_epoch;
  };
  std::map<int, Seen> by_total;
  Lines lines(text, source);
  while (const auto line = lines.next()) {
    const std::string plain = without_prefixes(*line).text;
    const auto counter = find_counter(plain);
    if (!counter) continue;
    Seen& seen = by_total[counter->total];
    seen.of_training |= contains_any(plain, {"epoch", "train", "loss"});
    ++seen.lines;
    if (const auto epoch = find_epoch(counter->before))
      seen.first_epoch = std::min(seen.first_epoch.value_or(1), *epoch);
  }
  std::erase_if(by_total, [](const auto& entry) { return entry.second.lines < 2; });
  if (by_total.empty()) return std::nullopt;
  const auto& [total, seen] = *std::ranges::max_element(by_total, {}, [](const auto& entry) {
    return std::pair(entry.second.of_training, entry.second.lines);
  });
  return Progress(total, seen.first_epoch);
}

void Progress::number(std::string& line, int rank) {
  Place& place = places_[rank];
  const auto counter = find_counter(line);
  if (!counter) return number_summary(line, place);
  const auto epoch = find_epoch(counter->before);
  if (counter->total != total_ || epoch.has_value() != first_epoch_.has_value())
    return line.clear();
  if (epoch && first_epoch_) {
    const std::int64_t passes = *epoch - *first_epoch_;
    // Lightning empties its bar before it names the next epoch.
    if (passes == place.passes && counter->batch == 0 && place.batch > 0) return line.clear();
    place.passes = passes;
  } else if (counter->batch < place.batch) {
    ++place.passes;
  }
  place.batch = counter->batch;
  place.step = place.passes * total_ + place.batch;
  line =
      fmt::format("step {} | {} | {}", *place.step, counter->label, with_one_rate(counter->after));
}

void Progress::number_summary(std::string& line, Place& place) {
  const auto epoch = find_epoch(line);
  if (!epoch || !place.step || line.find("%|") != std::string::npos) return line.clear();
  if (epoch > std::exchange(place.summed_epoch, epoch)) {
    ++(std::exchange(place.summed_step, place.step) == place.step ? still_epochs_ : moving_epochs_);
  }
  line = fmt::format("step {} | {}", *place.step, line);
}

}  // namespace stepwatch::detail::foreign
