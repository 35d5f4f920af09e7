#include "journal/journal_writer.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "helpers/rig.hpp"
#include "journal/records.hpp"
#include "journal/sums_codec.hpp"

namespace stepwatch::detail {
namespace {

// Frames of ten random steps each, with a new extra now and then.
struct RandomJournal {
  explicit RandomJournal(unsigned seed, int frames = 30) {
    std::mt19937_64 random(seed);
    Vocabulary names;
    Header header;
    header.attempt = 3;
    JournalWriter writer(header, names);
    std::int64_t time_ns = 0;
    for (std::int64_t step = 1; step <= 10 * frames; ++step) {
      const auto extra = names.keys.intern("extra " + std::to_string(step / 25));
      const std::array items = {
          Item::of(key::loss, std::bit_cast<double>(random())),
          Item::of(key::nats, static_cast<double>(static_cast<float>(random()))),
          Item::of(extra, static_cast<std::int64_t>(random()))};
      const Event event{.kind = Event::Kind::step,
                        .time_ns = time_ns += static_cast<std::int64_t>(random() >> 20),
                        .number = step,
                        .items = items};
      writer.append(event);
      lines.push_back(describe(event, names));
      if (step % 10 == 0) writer.seal();
    }
    writer.append({.kind = Event::Kind::close});
    writer.seal();
    bytes = writer.output();
  }

  static std::string describe(const Event& event, const Vocabulary& names) {
    std::string text = std::to_string(event.number) + " " + std::to_string(event.time_ns);
    for (const Item& item : event.items) {
      const auto bits =
          item.type == Item::Type::real ? std::bit_cast<std::int64_t>(item.real) : item.integer;
      text += " " + names.keys.text(item.key) + "=" + std::to_string(bits);
    }
    return text;
  }

  std::string bytes;
  std::vector<std::string> lines;
};

struct ReadBack {
  explicit ReadBack(std::string_view bytes) {
    EventReader reader(memory_source(bytes), "test", [this](std::string_view) { ++warnings; });
    take(reader);
    reader.check_tail();
  }
  void take(EventReader& reader) {
    while (const Event* event = reader.next()) {
      if (event->kind == Event::Kind::step)
        lines.push_back(RandomJournal::describe(*event, reader.names()));
      if (event->kind == Event::Kind::gap) ++gaps;
    }
  }
  ReadBack() = default;

  std::vector<std::string> lines;
  int warnings = 0;
  int gaps = 0;
};

}  // namespace

TEST(Journal, GivesBackEveryBitOfRandomEvents) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const RandomJournal journal(seed);
    const ReadBack read(journal.bytes);
    ASSERT_EQ(read.lines, journal.lines);
    ASSERT_EQ(read.warnings + read.gaps, 0);
  }
}

TEST(Journal, IsFollowedAsItGrowsAFewBytesAtATime) {
  const RandomJournal journal(1, 5);
  std::size_t visible = 100;
  EventReader reader(
      [&](std::uint64_t offset, std::span<char> buffer) {
        return memory_source(std::string_view(journal.bytes).substr(0, visible))(offset, buffer);
      },
      "test", [](std::string_view message) { ADD_FAILURE() << message; });
  ReadBack read;
  for (; visible < journal.bytes.size() + 7; visible += 7) read.take(reader);
  EXPECT_EQ(read.lines, journal.lines);
}

TEST(Journal, ATornOrZeroedTailCostsOnlyItsOwnFrame) {
  const RandomJournal journal(2, 3);
  std::size_t before = 0;
  for (std::size_t size = 100; size < journal.bytes.size(); size += 3) {
    const ReadBack torn(journal.bytes.substr(0, size));
    const ReadBack zeroed(journal.bytes.substr(0, size) + std::string(4096, '\0'));
    ASSERT_TRUE(std::equal(torn.lines.begin(), torn.lines.end(), journal.lines.begin()));
    ASSERT_GE(torn.lines.size(), std::exchange(before, torn.lines.size()));
    ASSERT_GE(zeroed.lines.size(), torn.lines.size());
    ASSERT_EQ(zeroed.warnings, 1);
    ASSERT_EQ(torn.gaps + zeroed.gaps, 0);
  }
  EXPECT_EQ(before, 30);
}

TEST(Journal, ADamagedByteAnywhereCostsOneFrameAndNoName) {
  const RandomJournal journal(3, 8);
  for (std::size_t at = 0; at < journal.bytes.size(); at += 5) {
    std::string damaged = journal.bytes;
    damaged[at] ^= 0x41;
    const ReadBack read(damaged);
    ASSERT_EQ(read.warnings, 1) << at;
    ASSERT_GE(read.lines.size(), journal.lines.size() - 10) << at;
    for (const auto& line : read.lines) ASSERT_EQ(std::ranges::count(journal.lines, line), 1) << at;
  }
}

TEST(Journal, ANewerVersionIsRefusedClearly) {
  std::string bytes;
  append_frame(bytes, {journal_format.magic, 3, ""}, "whatever it holds");
  const std::string message = test::refusal<NewerFormat>([&] { const ReadBack read(bytes); });
  EXPECT_PRED2(test::mentions, message, "version 3");
  EXPECT_PRED2(test::mentions, message, "upgrade");
}

TEST(Journal, AFlippedVersionIsDamageAndNoNewerVersion) {
  const RandomJournal journal(4, 2);
  std::string bytes = journal.bytes;
  bytes[3] ^= 1;
  const ReadBack read(bytes);
  EXPECT_EQ(read.lines, journal.lines);
  EXPECT_EQ(read.warnings, 1);
}

TEST(Journal, KindsPartsAndFramesOfALaterReleaseArePassedOver) {
  const Vocabulary names;
  std::string bytes = JournalWriter({}, names).output();
  append_frame(bytes, journal_format, "\x07 a frame of an unknown kind");
  std::string events = {events_frame, 0};
  events += {100, 10, 3, 'a', 'b', 'c'};  // Kind 100, 5 ns on, with 3 bytes.
  events += {14, 10, 2, 6, 'x'};          // A heartbeat of number 3, with a part too many.
  events += {4, 10, 2, 0};                // Step 1, with no values.
  append_frame(bytes, journal_format, events);

  EventReader reader(memory_source(bytes), "test",
                     [](std::string_view message) { ADD_FAILURE() << message; });
  std::vector<std::tuple<Event::Kind, std::int64_t, std::int64_t>> found;
  while (const Event* event = reader.next())
    found.emplace_back(event->kind, event->time_ns, event->number);
  EXPECT_EQ(found, (decltype(found){{Event::Kind::heartbeat, 10, 3}, {Event::Kind::step, 15, 1}}));
}

TEST(Journal, ReplayGivesTheRecordsThatTheSinksGot) {
  test::Rig rig;
  stepwatch::Run run(
      rig.with({.log_every = 3, .step_time_every = 2, .flops_per_token = 7, .peak_flops = 1e9}, 1));
  for (int step = 0; step < 20; ++step) {
    rig.spend(run, "data", 0.01 * step);
    run.step({.loss = rig.launch(0.1, 1.0 / (step + 1)), .tokens = step, .extras = {{"lr", step}}});
    if (step % 6 == 0) run.phase("eval").add({.loss = rig.launch(0.3, 2.0), .tokens = 4});
    if (step % 9 == 0) run.log({{"score", step}});
  }
  rig.wait_for_device();
  run.close();
  std::map<Record::Kind, std::vector<std::string>> replayed;
  read_records(rig.dir.path(), {},
               [&](const Record& record) { replayed[record.kind].push_back(encode(record)); });
  ASSERT_EQ(replayed.size(), 4);
  for (const auto& [kind, records] : replayed) {
    std::vector<std::string> live;
    for (const Record& record : rig.records(kind)) live.push_back(encode(record));
    EXPECT_EQ(records, live);
  }
}

TEST(Journal, AfterDamageNoFigureIsFalseAndTotalsHeal) {
  test::Rig rig;
  stepwatch::Run run(rig.with());
  for (int frame = 0; frame < 10; ++frame) {
    rig.steps(run, 205, 1, {.loss = 2, .tokens = 10});
    run.flush();
  }
  run.close();
  const auto path = list_attempts(rig.dir.path(), {}).at(0).journals.at(0).path;
  std::string bytes = test::read_file(path);
  bytes.replace(bytes.size() / 2, 8, "damaged!");
  test::write_file(path, bytes);

  int warnings = 0;
  const auto curves = load(rig.dir.path(), [&](std::string_view) { ++warnings; });
  EXPECT_EQ(warnings, 1);
  EXPECT_GE(curves.at("loss/global").steps.size(), 160);
  for (const double rate : curves.at("tokens_per_s/global").values) EXPECT_EQ(rate, 10);
  const Series& total = curves.at("tokens/total");
  for (std::size_t i = 0; i < total.steps.size(); ++i)
    EXPECT_EQ(total.values[i], 10 * total.steps[i]);
  EXPECT_EQ(total.steps.back(), 2050);
}

}  // namespace stepwatch::detail
