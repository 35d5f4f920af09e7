#include "support/text.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace stepwatch::detail {

TEST(Text, ControlCharactersNeverReachATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9b\xff é"), "a\\x1b[2J\\x0a\\xc2\\x9b\\xff é");
}

TEST(Text, JsonStringsAreEscapedAndWellFormed) {
  std::string out;
  append_json_string(out, "a\"b\\\n\xed\xa0\x80é");
  EXPECT_EQ(out, R"("a\"b\\\u000a\ufffd\ufffd\ufffdé")");
}

TEST(Text, JsonNumbersAreStrict) {
  std::string out;
  for (const double number : {2.0, 0.1, 1e300, std::nan(""), -HUGE_VAL}) {
    append_json_number(out, number);
    out += ' ';
  }
  EXPECT_EQ(out, R"(2.0 0.1 1e+300 "NaN" "-Infinity" )");
}

TEST(Text, HumanUnitsRoundIntoTheNextUnit) {
  EXPECT_EQ(human_duration(0.0929), "92.9ms");
  EXPECT_EQ(human_duration(0.99996), "1.00s");
  EXPECT_EQ(human_duration(725), "12m05s");
  EXPECT_EQ(human_duration(187200), "2d04h");
  EXPECT_EQ(human_count(812), "812");
  EXPECT_EQ(human_count(999'900), "1.00M");
}

}  // namespace stepwatch::detail
