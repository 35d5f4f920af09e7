// Takes finished records to the sinks, and keeps those that the training thread may ask for.
#pragma once

#include <map>
#include <memory>

#include "sinks/sink_thread.hpp"

namespace stepwatch::detail {

class Publisher {
 public:
  /// The latest phase records that `result` can still find.
  static constexpr std::size_t kept_results = 1'024;

  Publisher(RunInfo info, std::vector<std::shared_ptr<SinkThread>> sinks, Warn warn)
      : info_(std::move(info)), sinks_(std::move(sinks)), warn_(std::move(warn)) {}

  /// The worker's side. The sinks open once the attempt is known.
  void start(std::int64_t attempt);
  /// `decided`: its peak rate is known, or MFU is turned off.
  void set_device(std::string name, bool decided) {
    device_without_peak_ = decided ? std::nullopt : std::optional(std::move(name));
  }
  void first_step(const SinkThread::FirstStep& first) { inputs_.emplace_back(first); }
  /// `ticket` is that of this rank's phase, or 0. A `blank` record is kept for it but not logged.
  void publish(Record record, std::int64_t ticket, bool blank);
  /// Hands over what has been published.
  void send();
  /// Records that the sinks have lost since the last call.
  std::int64_t check();

  /// Any thread's side.
  std::shared_ptr<const Record> last() const;
  std::shared_ptr<const Record> result(std::int64_t ticket) const;
  bool forgotten(std::int64_t ticket) const;

 private:
  void check_mfu(const Record& record);

  RunInfo info_;
  const std::vector<std::shared_ptr<SinkThread>> sinks_;
  Warn warn_;
  std::vector<SinkThread::Input> inputs_;
  std::optional<std::string> device_without_peak_;
  bool mfu_told_ = false;

  mutable std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<const Record> last_;
  std::map<std::int64_t, std::shared_ptr<const Record>> results_;
};

}  // namespace stepwatch::detail
