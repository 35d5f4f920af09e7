#include "support/crc32c.hpp"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace stepwatch::detail {

TEST(Crc32c, MatchesTheVectorsOfRfc3720) {
  for (const auto checksum : {crc32c, crc32c_portable}) {
    EXPECT_EQ(checksum(std::string(32, '\0')), 0x8a9136aaU);
    EXPECT_EQ(checksum(std::string(32, '\xff')), 0x62a8ab43U);
    EXPECT_EQ(checksum("123456789"), 0xe3069283U);
  }
}

TEST(Crc32c, HardwareAndTablesAgreeAtEveryLengthAndAlignment) {
  std::mt19937 random(1);
  std::string bytes(100, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (std::size_t start = 0; start < 9; ++start) {
    for (std::size_t size = 0; size < 90; ++size) {
      const auto part = std::string_view(bytes).substr(start, size);
      ASSERT_EQ(crc32c(part), crc32c_portable(part));
    }
  }
}

}  // namespace stepwatch::detail
