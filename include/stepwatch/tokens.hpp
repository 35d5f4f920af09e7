// The two numbers that bits per byte needs, for any tokenizer.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace stepwatch {

/// One entry of a vocabulary.
struct Token {
  /// How `text` spells the token's bytes.
  enum class Spelling : std::uint8_t {
    raw,            ///< The bytes themselves.
    byte_level,     ///< A printable character for each byte, as in GPT-2's "Ġthe".
    sentencepiece,  ///< UTF-8 in which "▁" is a space, or one byte written as "<0x80>".
    special,        ///< It stands for no text, as an end-of-text token does.
  };

  std::string text{};
  Spelling spelling = Spelling::raw;
};

/// How many bytes of text each token stands for, by id. A special token has none, or one with
/// `count_special`. Throws std::invalid_argument for a text that its spelling cannot produce.
std::vector<std::int32_t> bytes_per_token(std::span<const Token> vocabulary,
                                          bool count_special = false);

/// The values of the same names for `Run::step` and `Run::add`.
struct NatsAndBytes {
  double nats = 0;
  std::int64_t bytes = 0;
};

/// Sums the losses and the bytes of the targets that are not negative and have bytes in `table`.
/// Throws std::invalid_argument if the sizes differ or a target is beyond the table.
NatsAndBytes nats_and_bytes(std::span<const float> losses, std::span<const std::int64_t> targets,
                            std::span<const std::int32_t> table);

}  // namespace stepwatch
