#include "export/export_rows.hpp"

#include <algorithm>

#include "journal/replay.hpp"
#include "run_data/playback.hpp"

namespace stepwatch::detail {
namespace {

// A value that has the name of one of the line's own keys goes under "value/".
void put_named(ExportRow& line, const std::string& name, Number value) {
  const bool taken = name == "step" || name == "rank" || name.starts_with("value/");
  line.push_back({taken ? "value/" + name : name, value});
}

class StepRows final : Timeline::Listener {
 public:
  StepRows(const JournalFile& file, StepRange range, const Warn& warn, const TakeRow& take)
      : attempt_(file.header.attempt.value_or(0)),
        range_(range),
        take_(take),
        playback_(file.path, warn, Playback::Extras::sums, *this) {}

  void read() { playback_.finish(); }

 private:
  void on_step(const Step& step) override {
    if (!range_.contains(step.number) || step.kind == Step::Kind::dropped) return;
    line_.clear();
    put("step", step.number);
    put("rank", std::int64_t{playback_.header().setup.rank});
    put("attempt", attempt_);
    put("time", playback_.unix_s(step.end_ns));
    put_times(step);
    put("loss", step.sums.mean_loss());
    put("bpb", step.sums.bits_per_byte());
    put("tokens", step.sums.work.tokens.known());
    put("samples", step.sums.work.samples.known());
    put("bytes", step.sums.work.bytes.known());
    put("flops", step.sums.work.known_flops());
    if (step.sums.nonfinite > 0) put("nonfinite", step.sums.nonfinite);
    for (const Reduced& extra : step.sums.extras) {
      put_named(line_, playback_.names().keys.text(extra.key), extra.value());
    }
    take_(line_);
  }

  void put_times(const Step& step) {
    if (step.kind == Step::Kind::timed) put("step_s", seconds(step.time_ns));
    if (step.kind == Step::Kind::warmup) put("warmup_s", seconds(step.time_ns));
    if (step.fetches > 0) {
      put("data_wait_s", seconds(step.wait_ns));
      put("data_stall_s", seconds(step.stall_ns));
    }
    if (step.gc_ns > 0) put("gc_s", seconds(step.gc_ns));
    if (step.compile_ns > 0) put("compile_s", seconds(step.compile_ns));
    phases_.clear();
    for (const PhaseTime& time : step.phases)
      add_phase_time(phases_, {time.name, false, time.time_ns});
    for (const PhaseTime& time : phases_) {
      put("phase_s/" + playback_.names().phases.text(time.name), seconds(time.time_ns));
    }
  }

  void put(std::string name, Number value) { line_.push_back({std::move(name), value}); }
  template <class T>
  void put(std::string name, const std::optional<T>& value) {
    if (value) put(std::move(name), *value);
  }

  std::int64_t attempt_;
  StepRange range_;
  const TakeRow& take_;
  Playback playback_;
  ExportRow line_;
  std::vector<PhaseTime> phases_;
};

}  // namespace

void read_step_rows(const std::filesystem::path& dir, StepRange range, const Warn& warn,
                    const TakeRow& take) {
  const std::vector<Attempt> attempts = list_attempts(dir, warn);
  const std::vector<std::int64_t> limits = superseded_from(attempts);
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    const std::vector<JournalFile>& journals = attempts[i].journals;
    if (warn && std::ssize(journals) < journals.front().header.setup.job.world_size) {
      warn(dir.string() +
           ": some ranks' journals are not here; --records has the whole job's figures");
    }
    for (const JournalFile& file : journals) {
      StepRows(file, {range.first, std::min(range.last, limits[i] - 1)}, warn, take).read();
    }
  }
}

void read_curve_rows(const std::map<std::string, Series>& curves, StepRange range,
                     const TakeRow& take) {
  // Each curve waits under the step of its next point.
  struct Cursor {
    const std::string* name;
    const Series* series;
    std::size_t index;
  };
  std::map<std::int64_t, std::vector<Cursor>> waiting;
  const auto wait = [&](const Cursor& cursor) {
    const std::vector<std::int64_t>& steps = cursor.series->steps;
    if (cursor.index < steps.size()) waiting[steps[cursor.index]].push_back(cursor);
  };
  for (const auto& [name, series] : curves) wait({&name, &series, 0});

  ExportRow line;
  while (!waiting.empty()) {
    auto due = waiting.extract(waiting.begin());
    std::ranges::sort(due.mapped(), {}, [](const Cursor& cursor) -> auto& { return *cursor.name; });
    line = {{"step", due.key()}};
    for (const auto& [name, series, index] : due.mapped()) {
      put_named(line, *name, series->values[index]);
      wait({name, series, index + 1});
    }
    if (range.contains(due.key())) take(line);
  }
}

std::map<std::string, Series> curves_with_times(RunData run) {
  Series times;
  for (const Row& row : run.by_step.rows) {
    times.steps.push_back(row.step);
    times.values.push_back(row.time_s);
  }
  if (!times.steps.empty()) run.curves.try_emplace("step_s", std::move(times));
  return std::move(run.curves);
}

}  // namespace stepwatch::detail
