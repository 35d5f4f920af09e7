#include "formats/foreign/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "formats/foreign/characters.hpp"
#include "formats/foreign/decode.hpp"
#include "formats/foreign/names.hpp"
#include "formats/foreign/values.hpp"
#include "support/text.hpp"

namespace stepwatch::detail::foreign {
namespace {

struct Counter {
  int batch = 0;
  int total = 0;
  std::string_view before;
  std::string_view after;
};

bool mentions_evaluation(std::string_view text) {
  while (!text.empty()) {
    take_while(text, [](char byte) { return !is_letter(byte); });
    if (names_evaluation(take_while(text, is_letter))) return true;
  }
  return false;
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
  if (!number || !(number->value > 0) || !take(rest, "s/it")) return std::string(text);
  return fmt::format("{:.6f}it/s{}", 1 / number->value, rest);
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
                          before, without_bar(after)};
    if (counter.batch > counter.total || mentions_evaluation(before)) break;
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
  take_while(text,
             [](char byte) { return is_blank(byte) || byte == ':' || byte == '=' || byte == '['; });
  const std::string_view digits = take_while(text, is_digit);
  return digits.empty() || digits.size() > 6 ? std::nullopt : std::optional(small_number(digits));
}

}  // namespace

std::optional<int> usual_total(std::string_view text, const Source& source) {
  std::map<int, std::size_t> lines_by_total;
  Lines lines(text, source);
  while (const auto line = lines.next()) {
    const std::string plain = fold_to_ascii(without_escapes(*line));
    if (const auto counter = find_counter(plain)) ++lines_by_total[counter->total];
  }
  const auto usual =
      std::ranges::max_element(lines_by_total, {}, [](const auto& entry) { return entry.second; });
  if (usual == lines_by_total.end() || usual->second < 2) return std::nullopt;
  return usual->first;
}

void Progress::number(std::string& line, int rank) {
  Place& place = places_[rank];
  const auto counter = find_counter(line);
  const auto epoch = find_epoch(counter ? counter->before : line);
  if (epoch == 0) place.first_epoch = 0;
  if (!counter) {
    line = epoch && place.step && line.find("%|") == std::string::npos
               ? fmt::format("step {} | {}", *place.step, line)
               : "";
    return;
  }
  if (counter->total != total_) return line.clear();
  if (counter->batch < std::exchange(place.batch, counter->batch)) ++place.passes;
  if (epoch) place.passes = *epoch - place.first_epoch;
  place.step = place.passes * total_ + place.batch;
  line = fmt::format("step {} | {}", *place.step, with_one_rate(counter->after));
}

}  // namespace stepwatch::detail::foreign
