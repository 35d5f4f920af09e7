// A store's objects, read from a directory.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "helpers/reading.hpp"
#include "helpers/scripted_rank.hpp"
#include "journal/stored_objects.hpp"

namespace stepwatch::test {
namespace {

std::filesystem::path store_part(const TempDir& dir, std::string_view bytes, std::size_t start,
                                 std::size_t end) {
  const auto path = dir / fmt::format("journal/rank_0/rank_0.attempt_0.{}.{:012}-{:012}.part",
                                      std::string(16, 'a'), start, end);
  write_file(path, bytes.substr(start, end - start));
  return path;
}

TEST(StoredJournal, ReadsAsTheFileWithZerosWhereNoObjectIs) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 dice(seed);
    std::string bytes(300, '\0');
    for (char& byte : bytes) byte = static_cast<char>(1 + dice() % 255);
    const TempDir dir;
    std::string expected;
    for (int objects = 0; objects < 6; ++objects) {
      const std::size_t start = dice() % 200;
      const std::size_t end = start + 1 + dice() % 100;
      store_part(dir, bytes, start, end);
      expected.resize(std::max(expected.size(), end));
      expected.replace(start, end - start, bytes, start, end - start);
    }
    std::filesystem::resize_file(store_part(dir, std::string(400, 'x'), 0, 400), 5);  // Cut short.

    const auto path = detail::journal_paths(dir.path()).at(0);
    EXPECT_EQ(detail::journal_size(path), expected.size());
    const std::size_t offset = dice() % expected.size();
    const std::size_t length = dice() % 300;
    std::string found(length, '?');
    found.resize(detail::journal_source(path)(offset, found));
    EXPECT_EQ(found, expected.substr(offset, length)) << seed;
  }
}

TEST(StoredJournal, AReaderFollowsAMerge) {
  const TempDir dir;
  const std::array parts = {store_part(dir, "abcdef", 0, 2), store_part(dir, "abcdef", 2, 4)};
  const detail::ByteSource source = detail::journal_source(detail::journal_paths(dir.path()).at(0));
  std::string found(2, '?');
  source(0, found);
  store_part(dir, "abcdef", 0, 6);
  for (const auto& part : parts) std::filesystem::remove(part);
  EXPECT_EQ(source(2, found), 2U);
  EXPECT_EQ(found, "cd");
}

TEST(StoredJournal, ARunIsLiveForAsLongAsItsUploadsMayLag) {
  const TempDir spool;
  ScriptedRank rank(spool.path());
  for (int step = 1; step <= 30; ++step) rank.step(0.1);
  rank.flush();
  const TempDir store;
  const std::string bytes = read_file(rank.path());
  store_part(store, bytes, 0, bytes.size());
  EXPECT_EQ(report_of(spool, 1'000'060).state, "interrupted");
  EXPECT_EQ(report_of(store, 1'000'060).state, "running");
  EXPECT_EQ(report_of(store, 1'000'200).state, "interrupted");
}

TEST(StoredJournal, OtherNamesAreNoObjects) {
  EXPECT_TRUE(detail::parse_object_key("tb/a.b.0123456789abcdef.000000000001-000000000002.part"));
  for (const char* key :
       {"", ".part", "a.0123456789abcdef.000000000002-000000000001.part",
        "a.0123456789abcdeg.000000000001-000000000002.part", "a.0123456789abcdef.1-2.part",
        "0123456789abcdef.exit", "a.0123456789abcdef.000000000001-99999999999999999999999.part"})
    EXPECT_FALSE(detail::parse_object_key(key)) << key;
}

}  // namespace
}  // namespace stepwatch::test
