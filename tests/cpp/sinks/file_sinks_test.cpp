#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "helpers/temp_dir.hpp"
#include "sinks/file_sink.hpp"
#include "sinks/jsonl.hpp"
#include "sinks/tensorboard.hpp"
#include "tensorboard/tb_event.hpp"
#include "tensorboard/tfrecord.hpp"

namespace stepwatch::detail {
namespace {

using Lines = std::vector<std::string>;

// Makes every file of this process full at a given size.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t size_bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{size_bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

void write_attempt(Sink& sink, const RunInfo& info, const std::vector<Record>& records) {
  sink.open(info);
  if (!records.empty()) sink.first_step(records.front().step, 1);
  for (const Record& record : records) sink.write(record);
  sink.close();
}

// "<step> <tag>=<value> ..." or "<step> START" for each event, over the files in name order.
Lines describe_events(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(directory), {});
  std::ranges::sort(files);
  Lines lines;
  for (const auto& file : files) {
    const std::string bytes = test::read_file(file);
    for (std::string_view rest = bytes; !rest.empty();) {
      const TfRecord record = parse_tfrecord(rest, rest.size());
      TbEvent event;
      if (record.status != TfRecord::Status::whole || !parse_tb_event(record.payload, event)) {
        return {"damaged"};
      }
      std::string text = event.session_start ? " START" : "";
      for (const TbScalar& scalar : event.scalars) {
        text += " " + std::string(scalar.tag) + "=" + testing::PrintToString(scalar.value);
      }
      if (!text.empty()) lines.push_back(std::to_string(event.step) + text);
      rest.remove_prefix(record.size_bytes);
    }
  }
  return lines;
}

}  // namespace

TEST(JsonlSink, WritesStrictJsonWithExactCounts) {
  const test::TempDir dir;
  write_attempt(*make_jsonl_sink(), {.dir = dir.path()},
                {{.step = 10,
                  .time = 1.5,
                  .fields = {{"n", std::int64_t{9007199254740993}}, {"a\"\n", NAN}, {"b", 2.0}}},
                 {.kind = Record::Kind::phase, .step = 10, .attempt = 1, .phase = "eval"}});
  EXPECT_EQ(test::read_file(dir / "metrics.jsonl"),
            R"({"step":10,"attempt":0,"time":1.5,"n":9007199254740993,"a\"\u000a":"NaN","b":2.0})"
            "\n"
            R"({"step":10,"attempt":1,"time":0.0,"phase":"eval"})"
            "\n");
}

TEST(JsonlSink, StartsANewLineOnlyAfterAnUnfinishedOne) {
  const std::string zeros(5, '\0');
  const std::map<std::string, std::string> cases = {
      {"", ""}, {"{}\n", "{}\n"}, {"{\"st", "{\"st\n"}, {zeros, zeros + "\n"}};
  for (const auto& [before, after] : cases) {
    const test::TempDir dir;
    test::write_file(dir / "metrics.jsonl", before);
    write_attempt(*make_jsonl_sink(), {.dir = dir.path()}, {{.step = 1}});
    EXPECT_EQ(test::read_file(dir / "metrics.jsonl"),
              after + "{\"step\":1,\"attempt\":0,\"time\":0.0}\n");
  }
}

TEST(JsonlSink, ABacklogLargerThanTheBufferLosesNothing) {
  const test::TempDir dir;
  const Record large{.fields = {{std::string(FileSink::limit_bytes / 2, 'k'), 1.0}}};
  write_attempt(*make_jsonl_sink(), {.dir = dir.path()}, {large, large, large});
  EXPECT_EQ(std::ranges::count(test::read_file(dir / "metrics.jsonl"), '\n'), 3);
}

TEST(TensorBoardSink, WritesBookkeepingForIntervalsOnly) {
  const test::TempDir dir;
  const std::vector<Record::Field> fields = {{"steps", 2.0}, {"ranks", 1.0}, {"x\xff", 0.5}};
  write_attempt(*make_tensorboard_sink(), {.dir = dir.path(), .rank = 3, .all_ranks = true},
                {{.step = 7, .attempt = 4, .fields = fields},
                 {.kind = Record::Kind::phase, .step = 7, .fields = fields}});
  EXPECT_EQ(describe_events(dir / "tb/rank_3"),
            (Lines{"7 START", "7 attempt=4 steps=2 ranks=1 x\\xff=0.5", "7 x\\xff=0.5"}));
}

TEST(TensorBoardSink, NamesSortInAttemptOrderWhateverTheClock) {
  const test::TempDir dir;
  std::string future;
  append_start_event(future, 0, 99);
  test::write_file(dir / "tb/events.out.tfevents.9000000000.zzz.1.0", future);
  Lines expected = {"99 START"};
  for (std::int64_t attempt = 8; attempt < 12; ++attempt) {
    write_attempt(*make_tensorboard_sink(), {.dir = dir.path(), .attempt = attempt},
                  {{.kind = Record::Kind::log, .step = attempt}});
    expected.push_back(std::to_string(attempt) + " START");
  }
  EXPECT_EQ(describe_events(dir / "tb"), expected);
}

TEST(TensorBoardSink, AFullDiskBoundsTheBufferAndATornWriteResumes) {
  const test::TempDir dir;
  const auto sink = make_tensorboard_sink();
  sink->open({.dir = dir.path()});
  const std::string key(FileSink::limit_bytes / 2 + 100, 'k');
  const auto write = [&](std::int64_t step) {
    sink->write({.kind = Record::Kind::log, .step = step, .fields = {{key, 1.0}}});
  };
  {
    const FileSizeLimit full(100);
    write(1);
    EXPECT_THROW(sink->flush(), std::system_error);
    write(2);
    EXPECT_THROW(write(3), std::system_error);
  }
  write(4);
  sink->close();
  EXPECT_TRUE(describe_events(dir / "tb") ==
              (Lines{"1 " + key + "=1", "2 " + key + "=1", "4 " + key + "=1"}));
}

}  // namespace stepwatch::detail
