// The logic of the CUDA path, on a scripted device behind the same interface.
#include "stepwatch/detail/device.hpp"

#include <gtest/gtest.h>

#include <map>

#include "helpers/rig.hpp"
#include "record/completion.hpp"

namespace stepwatch::test {

// Its own clock runs at `rate` times the host's.
class ScriptedDevice final : public detail::Device {
 public:
  std::shared_ptr<detail::ScriptedClock> clock = std::make_shared<detail::ScriptedClock>();
  std::map<std::size_t, double> done_at_s;
  double rate = 1;

  double now_s() const { return std::chrono::duration<double>(clock->now()).count(); }
  bool done(std::size_t slot) override { return now_s() >= done_at_s.at(slot); }
  double elapsed_ms(std::size_t from, std::size_t to) override {
    return (done_at_s.at(to) - done_at_s.at(from)) * 1e3 * rate;
  }
  Number read(std::size_t slot, std::size_t /*index*/) override { return done_at_s.at(slot); }
};

class DeviceQueue : public testing::Test {
 protected:
  std::shared_ptr<detail::DeviceQueue::Slot> record(double done_at_s) {
    auto slot = queue->acquire();
    device->done_at_s[slot->number()] = done_at_s;
    return slot;
  }
  double poll_every(double gap_s, Pending& slot) {
    while (!slot.ready()) device->clock->advance(gap_s);
    return std::chrono::duration<double>(*slot.ready_at()).count();
  }

  std::shared_ptr<ScriptedDevice> device = std::make_shared<ScriptedDevice>();
  std::shared_ptr<detail::DeviceQueue> queue =
      std::make_shared<detail::DeviceQueue>(device, device->clock);
};

TEST_F(DeviceQueue, LengthsAreTheDevicesHoweverLateItIsPolled) {
  const auto idle = record(0);
  const auto first = record(0.1);
  const auto second = record(0.35);
  device->clock->advance(5);
  EXPECT_EQ(poll_every(1, *idle), 0);
  EXPECT_DOUBLE_EQ(poll_every(1, *first), 0.1);
  EXPECT_DOUBLE_EQ(poll_every(1, *second), 0.35);
  EXPECT_EQ(second->value(0), Number(0.35));
}

TEST_F(DeviceQueue, DriftNeverCarriesATimeOutsideWhatTheHostSaw) {
  for (const double rate : {0.999, 1.001}) {
    device->rate = rate;
    for (int step = 0; step < 2000; ++step) {
      const double done_at_s = device->now_s() + 0.1013;
      const auto slot = record(done_at_s);
      ASSERT_NEAR(poll_every(0.005, *slot), done_at_s, 0.005);
    }
  }
  EXPECT_LE(device->done_at_s.size(), 2);
}

TEST_F(DeviceQueue, SlotsInFlightAreBoundedAndComeBack) {
  std::vector<std::shared_ptr<detail::DeviceQueue::Slot>> held(detail::DeviceQueue::max_slots);
  for (auto& slot : held) slot = queue->acquire();
  EXPECT_THROW(queue->acquire(), std::runtime_error);
  held[7].reset();
  EXPECT_EQ(queue->acquire()->number(), 7);
}

TEST(PollSchedule, SteadyWorkIsPolledSeldomButFinelyAtItsEnd) {
  constexpr std::int64_t length_ns = 50'000'000;
  detail::PollSchedule schedule;
  for (int step = 0; step < 8; ++step) schedule.observe(length_ns, false);
  int polls = 0;
  std::int64_t gap_ns = 0;
  for (std::int64_t age_ns = 0; age_ns < length_ns; age_ns += gap_ns, ++polls)
    gap_ns = schedule.gap_ns(age_ns);
  EXPECT_LE(polls, 8);
  EXPECT_LE(gap_ns, length_ns / 50);
}

}  // namespace stepwatch::test
