#include "stepwatch/tokens.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <stdexcept>

namespace stepwatch {
namespace {

using enum Token::Spelling;
using Sizes = std::vector<std::int32_t>;

TEST(BytesPerToken, CountsTheBytesBehindEachSpelling) {
  const std::vector<Token> vocabulary = {{"\x80", raw},
                                         {"ĠcafÃ©", byte_level},
                                         {"▁café▁", sentencepiece},
                                         {"<0x80>", sentencepiece},
                                         {"<0xZZ>", sentencepiece},
                                         {"</s>", special}};
  EXPECT_EQ(bytes_per_token(vocabulary), (Sizes{1, 6, 7, 1, 6, 0}));
  EXPECT_EQ(bytes_per_token(vocabulary, true).back(), 1);
}

TEST(BytesPerToken, RefusesWhatIsNotInTheByteLevelAlphabet) {
  for (const char* text : {"a b", "\x80", "\u00ad", "\u0144", "世"}) {
    const std::vector<Token> vocabulary = {{text, byte_level}};
    EXPECT_THROW(bytes_per_token(vocabulary), std::invalid_argument) << text;
  }
}

TEST(NatsAndBytes, LeavesOutMaskedAndSpecialTargets) {
  const std::array losses = {1.5F, NAN, 7.0F, 2.0F};
  const std::array<std::int64_t, 4> targets = {0, -100, 1, 0};
  const auto sums = nats_and_bytes(losses, targets, Sizes{4, 0});
  EXPECT_EQ(sums.nats, 3.5);
  EXPECT_EQ(sums.bytes, 8);
  EXPECT_THROW(nats_and_bytes(losses, targets, Sizes{4}), std::invalid_argument);
  EXPECT_THROW(nats_and_bytes({}, targets, Sizes{4, 0}), std::invalid_argument);
}

}  // namespace
}  // namespace stepwatch
