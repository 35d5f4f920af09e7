#include "recorder/publisher.hpp"

#include <fmt/format.h>

namespace stepwatch::detail {

void Publisher::start(std::int64_t attempt) {
  info_.attempt = attempt;
  for (const auto& sink_thread : sinks_) sink_thread->start(info_);
}

void Publisher::publish(Record record, std::int64_t ticket, bool blank) {
  record.attempt = info_.attempt;
  if (!mfu_told_ && info_.rank == 0 && record.kind == Record::Kind::interval) check_mfu(record);
  const auto shared = std::make_shared<const Record>(std::move(record));
  if (!blank && !sinks_.empty()) inputs_.emplace_back(shared);
  if (inputs_.size() >= 256) send();
  const std::lock_guard lock(mutex_);
  if (!blank) last_ = shared;
  if (ticket == 0) return;
  results_[ticket] = shared;
  if (results_.size() > kept_results) results_.erase(results_.begin());
}

void Publisher::check_mfu(const Record& record) {
  if (device_without_peak_ && record.find("tflops/device")) {
    mfu_told_ = true;
    const std::string& name = *device_without_peak_;
    warn_("MFU is left out, since the peak rate of " +
          (name.empty() ? "this device" : "'" + name + "'") +
          " is not known; set peak_flops to its FLOP/s, or turn MFU off");
    return;
  }
  const auto mfu = record.find("mfu/global");
  if (!mfu || to_double(*mfu) <= 1) return;
  mfu_told_ = true;
  warn_(fmt::format(
      "MFU is {:.0f}% at step {}, which cannot be. Likely causes: counts that are the whole "
      "job's without counts=\"global\", replicas without model_parallel_size, too few devices, too "
      "high a flops_per_token, or a peak_flops for a slower dtype",
      100 * to_double(*mfu), record.step));
}

void Publisher::send() {
  if (inputs_.empty()) return;
  for (const auto& sink_thread : sinks_) sink_thread->send(inputs_);
  inputs_.clear();
}

std::int64_t Publisher::check() {
  std::int64_t dropped = 0;
  for (const auto& sink_thread : sinks_) dropped += sink_thread->check();
  return dropped;
}

std::shared_ptr<const Record> Publisher::last() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

std::shared_ptr<const Record> Publisher::result(std::int64_t ticket) const {
  const std::lock_guard lock(mutex_);
  const auto found = results_.find(ticket);
  return found == results_.end() ? nullptr : found->second;
}

bool Publisher::forgotten(std::int64_t ticket) const {
  const std::lock_guard lock(mutex_);
  return results_.size() == kept_results && ticket < results_.begin()->first;
}

}  // namespace stepwatch::detail
