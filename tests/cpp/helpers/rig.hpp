// A run on a scripted clock, with its records and warnings kept for the test.
#pragma once

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "helpers/temp_dir.hpp"
#include "recorder/scripted_clock.hpp"
#include "stepwatch/stepwatch.hpp"

namespace stepwatch::test {

/// Work that is done at a set time of a scripted clock.
class ScriptedWork final : public Pending {
 public:
  ScriptedWork(std::shared_ptr<Clock> clock, double at_s, Number number)
      : clock_(std::move(clock)), at_(std::llround(at_s * 1e9)), number_(number) {}

  bool ready() override { return clock_->now() >= at_; }
  Number value(std::size_t /*index*/) override { return number_; }
  std::optional<std::chrono::nanoseconds> ready_at() override { return at_; }

 private:
  std::shared_ptr<Clock> clock_;
  std::chrono::nanoseconds at_;
  Number number_;
};

/// What a run's threads report. They may outlive the test, so they share it.
class Collected {
 public:
  void add(const Record& record) {
    const std::lock_guard lock(mutex_);
    records_.push_back(record);
  }
  void warn(std::string_view message) {
    const std::lock_guard lock(mutex_);
    warnings_.emplace_back(message);
  }
  std::vector<Record> records(Record::Kind kind = Record::Kind::interval) const {
    const std::lock_guard lock(mutex_);
    std::vector<Record> found = records_;
    std::erase_if(found, [&](const Record& record) { return record.kind != kind; });
    return found;
  }
  /// How many warnings contain `part`.
  std::ptrdiff_t warned(std::string_view part = "") const {
    const std::lock_guard lock(mutex_);
    return std::ranges::count_if(
        warnings_, [&](const auto& text) { return text.find(part) != std::string::npos; });
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Record> records_;
  std::vector<std::string> warnings_;
};

class Rig {
 public:
  std::shared_ptr<detail::ScriptedClock> clock = std::make_shared<detail::ScriptedClock>();
  std::shared_ptr<Collected> seen = std::make_shared<Collected>();
  TempDir dir;

  /// `options` with this rig's directory, clock and sink. Unlike a default run it has no warmup.
  Options with(Options options = {}, std::int64_t untimed_steps = 0) const {
    if (options.dir.empty()) options.dir = dir.path();
    if (options.sinks.size() == Options().sinks.size()) options.sinks.clear();
    options.sinks.emplace_back([kept = seen](const Record& record) { kept->add(record); });
    options.on_warning = [kept = seen](std::string_view message) { kept->warn(message); };
    options.untimed_steps = untimed_steps;
    options.clock = clock;
    return options;
  }

  double now_s() const { return std::chrono::duration<double>(clock->now()).count(); }
  void step(Run& run, double seconds, const Values& values = {}) const {
    clock->advance(seconds);
    run.step(values);
  }
  void steps(Run& run, int count, double seconds, const Values& values = {}) const {
    for (int i = 0; i < count; ++i) step(run, seconds, values);
  }
  void spend(Run& run, std::string_view phase, double seconds) const {
    const Phase open = run.phase(phase);
    clock->advance(seconds);
  }

  /// Queues work on a device that does one piece at a time.
  std::shared_ptr<Pending> launch(double seconds, Number number = 0.0) {
    device_free_s_ = std::max(device_free_s_, now_s()) + seconds;
    return std::make_shared<ScriptedWork>(clock, device_free_s_, number);
  }
  void wait_for_device() const { clock->advance(std::max(device_free_s_ - now_s(), 0.0)); }

  std::vector<Record> records(Record::Kind kind = Record::Kind::interval) const {
    return seen->records(kind);
  }
  /// Closes the run, and returns its one interval.
  Record only_record(Run& run) const {
    run.close();
    const auto all = records();
    if (all.size() != 1) throw std::runtime_error(std::to_string(all.size()) + " records, not 1");
    return all.front();
  }

 private:
  double device_free_s_ = 0;
};

/// Waits for what a background thread is sure to do. The limit only ends a failing test.
bool eventually(const auto& condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

/// The message of the `Error` that `call` throws, or "" if it throws none.
template <class Error = std::invalid_argument>
std::string refusal(const auto& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace stepwatch::test
