// What the adapters to tokenizers need of stepwatch/tokens.hpp.
#include "stepwatch/tokens.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "run.hpp"

namespace stepwatch::python {
namespace {

std::vector<std::int32_t> token_table(
    const std::vector<std::pair<nb::bytes, Token::Spelling>>& entries, bool count_special) {
  std::vector<Token> vocabulary;
  vocabulary.reserve(entries.size());
  for (const auto& [text, spelling] : entries) {
    vocabulary.push_back({std::string(text.c_str(), text.size()), spelling});
  }
  return bytes_per_token(vocabulary, count_special);
}

}  // namespace

void bind_tokens(nb::module_& module) {
  nb::enum_<Token::Spelling>(module, "Spelling")
      .value("raw", Token::Spelling::raw)
      .value("byte_level", Token::Spelling::byte_level)
      .value("sentencepiece", Token::Spelling::sentencepiece)
      .value("special", Token::Spelling::special);
  module.def("bytes_per_token", token_table);
}

}  // namespace stepwatch::python
