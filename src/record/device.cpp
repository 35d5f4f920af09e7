#include "stepwatch/detail/device.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace stepwatch::detail {
namespace {

// In CUDA's default capture mode, an event query on any thread breaks a graph capture on another.
// The driver is never linked or loaded here: if a device is in use, it is already in the process.
void relax_capture_mode() {
  thread_local bool relaxed = false;
  if (std::exchange(relaxed, true)) return;
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return;
  int mode = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
  if (void* exchange = ::dlsym(driver, "cuThreadExchangeStreamCaptureMode")) {
    reinterpret_cast<int (*)(int*)>(exchange)(&mode);
  }
  ::dlclose(driver);
}

}  // namespace

DeviceQueue::Time DeviceQueue::now() const {
  return clock_ ? clock_->now() : std::chrono::steady_clock::now().time_since_epoch();
}

std::shared_ptr<DeviceQueue::Slot> DeviceQueue::acquire() {
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    if (slots_ == max_slots) throw std::runtime_error("too many values wait for the device");
    free_.push_back(slots_++);
  }
  auto slot = std::make_shared<Slot>(shared_from_this(), free_.back());
  free_.pop_back();
  return slot;
}

// A slot that was given up on is reused too: on one stream, its next copy lands after the old one.
void DeviceQueue::release(std::size_t slot) {
  const std::lock_guard lock(mutex_);
  if (slot == reference_) {
    reference_released_ = true;
  } else {
    free_.push_back(slot);
  }
}

DeviceQueue::Time DeviceQueue::place(std::size_t slot, Time earliest, Time latest) {
  // Only this thread changes the reference, so it may read it without the lock.
  Time time = earliest;
  if (reference_)
    time = reference_time_ + Time(std::llround(device_->elapsed_ms(*reference_, slot) * 1e6));
  reference_time_ = std::clamp(time, earliest, latest);
  const std::lock_guard lock(mutex_);
  if (std::exchange(reference_released_, false)) free_.push_back(*reference_);
  reference_ = slot;
  return reference_time_;
}

bool DeviceQueue::Slot::ready() {
  if (done_at_) return true;
  relax_capture_mode();
  const Time before = queue_->now();
  if (!queue_->device_->done(number_)) {
    earliest_ = before;
    return false;
  }
  done_at_ = queue_->place(number_, earliest_, queue_->now());
  return true;
}

}  // namespace stepwatch::detail
