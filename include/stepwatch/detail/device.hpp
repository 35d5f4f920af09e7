// What the CUDA header and the torch adapter share. It is not part of the public interface.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "stepwatch/clock.hpp"
#include "stepwatch/pending.hpp"

namespace stepwatch::detail {

/// A device with numbered slots. Each has a timing event, and host memory that the device fills
/// before the event. The completion thread makes these calls.
class Device {
 public:
  virtual ~Device() = default;

  virtual bool done(std::size_t slot) = 0;
  /// Between the events of two slots that are done.
  virtual double elapsed_ms(std::size_t from, std::size_t to) = 0;
  virtual Number read(std::size_t slot, std::size_t index) = 0;
};

/// Hands out a device's slots, and puts their events on the host's clock.
///
/// The device measures the time from each event to the next. That chain is anchored by what the
/// host has seen: an event is done after it was recorded or last seen pending, and before it was
/// seen done. Whenever the chain breaks such a bound it is moved, which also absorbs drift.
class DeviceQueue : public std::enable_shared_from_this<DeviceQueue> {
 public:
  static constexpr std::size_t max_slots = 65'536;

  explicit DeviceQueue(std::shared_ptr<Device> device, std::shared_ptr<Clock> clock = nullptr)
      : device_(std::move(device)), clock_(std::move(clock)) {}

  class Slot;
  /// A free slot: one used before, else the next number. Call it just before filling the slot and
  /// recording its event. Throws std::runtime_error if all are in flight.
  std::shared_ptr<Slot> acquire();

 private:
  using Time = std::chrono::nanoseconds;

  Time now() const;
  Time place(std::size_t slot, Time earliest, Time latest);
  void release(std::size_t slot);

  std::shared_ptr<Device> device_;
  std::shared_ptr<Clock> clock_;
  Time reference_time_{};

  std::mutex mutex_;  // Guards the rest.
  std::vector<std::size_t> free_;
  std::size_t slots_ = 0;
  std::optional<std::size_t> reference_;  // The last slot placed, whose event must be kept.
  bool reference_released_ = false;
};

class DeviceQueue::Slot final : public Pending {
 public:
  Slot(std::shared_ptr<DeviceQueue> queue, std::size_t number)
      : queue_(std::move(queue)), number_(number), earliest_(queue_->now()) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() override { queue_->release(number_); }

  std::size_t number() const { return number_; }
  bool ready() override;
  Number value(std::size_t index) override { return queue_->device_->read(number_, index); }
  std::optional<std::chrono::nanoseconds> ready_at() override { return done_at_; }

 private:
  std::shared_ptr<DeviceQueue> queue_;
  std::size_t number_;
  Time earliest_;
  std::optional<Time> done_at_;
};

}  // namespace stepwatch::detail
