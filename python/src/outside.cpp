// What the adapters to tokenizers and object stores need of the core.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "formats/journal.hpp"
#include "formats/tfrecord.hpp"
#include "run.hpp"
#include "stepwatch/tokens.hpp"
#include "support/credentials.hpp"

namespace stepwatch::python {
namespace {

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<std::int32_t> token_table(
    const std::vector<std::pair<nb::bytes, Token::Spelling>>& entries, bool count_special) {
  std::vector<Token> vocabulary;
  vocabulary.reserve(entries.size());
  for (const auto& [text, spelling] : entries) {
    vocabulary.push_back({std::string(view_of(text)), spelling});
  }
  return bytes_per_token(vocabulary, count_special);
}

std::vector<std::uint64_t> frame_ends(const nb::bytes& bytes) {
  std::vector<std::uint64_t> ends;
  detail::FrameReader reader(detail::memory_source(view_of(bytes)), detail::journal_format);
  while (reader.next()) ends.push_back(reader.offset());
  return ends;
}

std::vector<std::uint64_t> event_ends(const nb::bytes& bytes) {
  std::vector<std::uint64_t> ends;
  for (std::size_t end = 0;;) {
    const auto record = detail::parse_tfrecord(view_of(bytes).substr(end), bytes.size());
    using Status = detail::TfRecord::Status;
    if (record.status != Status::whole && record.status != Status::bad_payload) return ends;
    end += record.size_bytes;
    ends.push_back(end);
  }
}

}  // namespace

void bind_outside(nb::module_& module) {
  nb::enum_<Token::Spelling>(module, "Spelling")
      .value("raw", Token::Spelling::raw)
      .value("byte_level", Token::Spelling::byte_level)
      .value("sentencepiece", Token::Spelling::sentencepiece)
      .value("special", Token::Spelling::special);
  module.def("bytes_per_token", token_table);
  module.def("frame_ends", frame_ends);
  module.def("event_ends", event_ends);
  module.def("without_credentials", detail::without_credentials);
}

}  // namespace stepwatch::python
