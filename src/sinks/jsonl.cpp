#include "sinks/jsonl.hpp"

#include <optional>

#include "formats/json_lines.hpp"
#include "sinks/buffered_file.hpp"

namespace stepwatch::detail {
namespace {

class JsonlSink final : public Sink {
 public:
  void open(const RunInfo& info) override {
    make_directories(info.dir);
    File file(info.dir / "metrics.jsonl", File::Mode::append);
    char last = '\n';
    if (const auto size = file.size(); size > 0) file.read_at(size - 1, {&last, 1});
    file_.emplace(std::move(file));
    // An earlier attempt died in mid-line.
    if (last != '\n') file_->pending() += '\n';
  }

  void write(const Record& record) override { append_json_line(file_.value().room(), record); }

  void flush() override {
    if (file_) file_->flush();
  }

  void close() override {
    flush();
    file_.reset();
  }

 private:
  std::optional<BufferedFile> file_;
};

}  // namespace

std::shared_ptr<Sink> make_jsonl_sink() { return std::make_shared<JsonlSink>(); }

}  // namespace stepwatch::detail
