// The dates and clocks of numbers.hpp.
#include <array>
#include <chrono>

#include "importers/text/characters.hpp"
#include "importers/text/numbers.hpp"

namespace stepwatch::detail::foreign {
namespace {

std::optional<double> midnight(int year, int month, int day) {
  if (month < 1 || month > 12 || day > 31 || year < 1900 || year > 2999) return std::nullopt;
  const auto date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * 86400;
}

// One of the three parts of a date.
struct DatePart {
  int number = 0;
  std::size_t digits = 0;  // None for the name of a month.
};

std::optional<DatePart> take_date_part(std::string_view& text) {
  if (const std::string_view digits = take_while(text, is_digit); !digits.empty()) {
    if (digits.size() == 3 || digits.size() > 4) return std::nullopt;
    return DatePart{small_number(digits), digits.size()};
  }
  constexpr std::array<std::string_view, 12> months = {
      "jan january",  "feb february", "mar march",  "apr april",          "may",
      "jun june",     "jul july",     "aug august", "sep sept september", "oct october",
      "nov november", "dec december"};
  const std::string_view name = take_while(text, is_letter);
  for (int month = 0; month < 12 && !name.empty(); ++month) {
    if (is_one_of(name, months[month])) return DatePart{month + 1};
  }
  return std::nullopt;
}

std::optional<Reading> day_of(const std::array<DatePart, 3>& parts, char divider) {
  const auto& [first, second, third] = parts;
  const int year = third.digits == 2 ? 2000 + third.number : third.number;
  const auto month_first = midnight(year, first.number, second.number);
  const auto day_first = midnight(year, second.number, first.number);
  std::optional<double> only;
  if (first.digits == 4) {
    only = midnight(first.number, second.number, third.number);
  } else if (first.digits == 0) {
    only = month_first;
  } else if (second.digits == 0 || divider == '.' || month_first == day_first) {
    only = day_first;
  } else if (month_first && day_first) {
    return Reading{*month_first, *day_first, Reading::Spelling::either};
  } else if (month_first) {
    return Reading{.value = *month_first, .spelling = Reading::Spelling::english};
  } else {
    return Reading{.value = *day_first, .spelling = Reading::Spelling::continental};
  }
  return only ? std::optional(Reading{*only}) : std::nullopt;
}

std::optional<Reading> take_day(std::string_view& text) {
  std::array<DatePart, 3> parts;
  std::array<std::string_view, 2> dividers;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto part = take_date_part(text);
    if (!part) return std::nullopt;
    parts[i] = *part;
    if (i == dividers.size()) break;
    dividers[i] = take_while(text, [](char byte) {
      return byte == '-' || byte == '/' || byte == '.' || byte == ' ' || byte == ',';
    });
    if (dividers[i].empty() || dividers[i].size() > 2) return std::nullopt;
  }
  const bool named_month = parts[0].digits == 0 || parts[1].digits == 0;
  const bool one_divider = dividers[0] == dividers[1] && is_one_of(dividers[0], "- / .");
  if (parts[2].digits == 0 || !(named_month || one_divider)) return std::nullopt;
  return day_of(parts, dividers[0][0]);
}

std::optional<double> take_minutes(std::string_view& text) {
  const std::string_view hours = take_while(text, is_digit);
  if (hours.empty() || hours.size() > 5 || !take(text, ":")) return std::nullopt;
  const std::string_view minutes = take_while(text, is_digit);
  if (minutes.size() != 2 || minutes[0] > '5') return std::nullopt;
  return small_number(hours) * 3600.0 + small_number(minutes) * 60.0;
}

std::optional<double> take_time_of_day(std::string_view& text) {
  auto seconds = take_clock(text);
  if (!seconds) seconds = take_minutes(text);
  if (!seconds) return std::nullopt;
  std::string_view rest = text;
  take(rest, " ");
  if (const std::string_view half = take_while(rest, is_letter); is_one_of(half, "am pm")) {
    constexpr double noon = 12 * 3600;
    if (*seconds >= noon) *seconds -= noon;
    if (is_one_of(half, "pm")) *seconds += noon;
    text = rest;
  }
  return seconds;
}

// Seconds east of UTC.
double take_offset(std::string_view& text) {
  std::string_view rest = text;
  take(rest, " ");
  const std::string_view zone = take_while(rest, is_letter);
  if (!zone.empty() && !is_one_of(zone, "z utc gmt")) return 0;
  if (!zone.empty()) text = rest;
  const bool west = take(rest, "-");
  if (!west && !take(rest, "+")) return 0;
  std::string digits(take_while(rest, is_digit));
  if (digits.size() == 2) digits += take(rest, ":") ? take_while(rest, is_digit) : "00";
  if (digits.size() != 4) return 0;
  text = rest;
  const int offset = small_number(digits);
  const int minutes = offset / 100 * 60 + offset % 100;
  return minutes * (west ? -60.0 : 60.0);
}

}  // namespace

std::optional<double> take_clock(std::string_view& text) {
  std::string_view rest = text;
  const auto minutes = take_minutes(rest);
  if (!minutes || !take(rest, ":")) return std::nullopt;
  const std::string_view seconds = take_while(rest, is_digit);
  if (seconds.size() != 2) return std::nullopt;
  double fraction = 0;
  // Python's logging puts a comma before the milliseconds.
  if ((peek(rest) == '.' || peek(rest) == ',') && is_digit(peek(rest, 1))) {
    rest.remove_prefix(1);
    const std::string_view digits = take_while(rest, is_digit).substr(0, 9);
    double whole = 1;
    for (std::size_t i = 0; i < digits.size(); ++i) whole *= 10;
    fraction = small_number(digits) / whole;
  }
  text = rest;
  return *minutes + small_number(seconds) + fraction;
}

std::optional<Reading> take_date(std::string_view& text) {
  std::string_view rest = text;
  auto date = take_day(rest);
  if (!date) return std::nullopt;
  std::string_view timed = rest;
  if (take(timed, ", ") || take(timed, "t") || take(timed, "_") || take(timed, " ")) {
    take(timed, " ");
    if (const auto time = take_time_of_day(timed)) {
      const double seconds = *time - take_offset(timed);
      date->value += seconds;
      date->continental += seconds;
      rest = timed;
    }
  }
  date->unit = one_second;
  date->is_date = true;
  text = rest;
  return date;
}

}  // namespace stepwatch::detail::foreign
