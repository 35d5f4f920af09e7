#include "sinks/json_lines.hpp"

#include <array>
#include <charconv>

#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

void append_json_line_integer(std::string& out, std::int64_t number) {
  std::array<char, 20> digits{};
  out += std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

}  // namespace

void append_json_line(std::string& out, const Record& record) {
  out += "{\"step\":";
  append_json_line_integer(out, record.step);
  out += ",\"attempt\":";
  append_json_line_integer(out, record.attempt);
  out += ",\"time\":";
  append_json_number(out, record.time);
  if (record.kind == Record::Kind::phase) {
    out += ",\"phase\":";
    append_json_string(out, record.phase);
  }
  for (const auto& [key, value] : record.fields) {
    out += ',';
    append_json_string(out, key);
    out += ':';
    if (const auto* count = std::get_if<std::int64_t>(&value)) {
      append_json_line_integer(out, *count);
    } else {
      append_json_number(out, std::get<double>(value));
    }
  }
  out += "}\n";
}

}  // namespace stepwatch::detail
