// The logic of the CUDA path, on a scripted device behind the same interface.
#include "stepwatch/detail/device.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <set>

#include "helpers/rig.hpp"
#include "recorder/completion.hpp"

namespace stepwatch::test {

// Its own clock runs at `rate` times the host's.
class ScriptedDevice final : public detail::Device {
 public:
  std::shared_ptr<detail::ScriptedClock> clock = std::make_shared<detail::ScriptedClock>();
  std::map<std::size_t, double> done_at_s;
  std::vector<detail::Cell> cells = std::vector<detail::Cell>(detail::DeviceQueue::max_cells);
  double rate = 1;
  double download_s = 0;
  int downloads = 0;

  double now_s() const { return std::chrono::duration<double>(clock->now()).count(); }
  bool done(std::size_t event) override { return now_s() >= done_at_s.at(event); }
  double elapsed_ms(std::size_t from, std::size_t to) override {
    return (done_at_s.at(to) - done_at_s.at(from)) * 1e3 * rate;
  }
  void start_download(std::size_t count) override {
    host_.assign(cells.begin(), cells.begin() + static_cast<std::ptrdiff_t>(count));
    downloaded_at_s_ = now_s() + download_s;
    ++downloads;
  }
  const detail::Cell* downloaded() override {
    return now_s() >= downloaded_at_s_ ? host_.data() : nullptr;
  }

 private:
  std::vector<detail::Cell> host_;
  double downloaded_at_s_ = 0;
};

class DeviceQueue : public testing::Test {
 protected:
  // Its value is its time.
  std::shared_ptr<detail::DeviceQueue::Slot> record(double done_at_s) {
    auto slot = queue->acquire(std::array<detail::CellReader, 1>{detail::read_cell<double>});
    if (slot->failed()) return slot;
    device->cells[slot->cell(0)] = std::bit_cast<detail::Cell>(done_at_s);
    device->done_at_s[slot->event()] = done_at_s;
    slot->submit();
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

TEST_F(DeviceQueue, ASlowDownloadChangesNoTimeAndTheNextServesAllThatWaited) {
  device->download_s = 10;
  std::vector<std::shared_ptr<detail::DeviceQueue::Slot>> slots;
  for (int step = 0; step < 50; ++step) {
    slots.push_back(record(step));
    EXPECT_EQ(slots.front()->ready(), step >= 10);
    device->download_s = 100;
    device->clock->advance(1);
  }
  for (int step = 0; step < 50; ++step) {
    EXPECT_DOUBLE_EQ(poll_every(1, *slots[step]), step);
    EXPECT_EQ(slots[step]->value(0), Number(double(step)));
  }
  EXPECT_EQ(device->downloads, 3);
}

TEST_F(DeviceQueue, TheCellsOfASlotThatIsGivenUpOnAreKeptUntilItsWorkIsDone) {
  const std::size_t cell = record(5)->cell(0);
  const auto overtaking = record(1);
  EXPECT_NE(overtaking->cell(0), cell);
  poll_every(1, *overtaking);
  EXPECT_EQ(overtaking->value(0), Number(1.0));
  const auto last = record(6);
  EXPECT_NE(last->cell(0), cell);
  poll_every(1, *last);
  EXPECT_EQ((std::set{record(9)->cell(0), record(9)->cell(0)}), (std::set<std::size_t>{0, 1}));
}

TEST_F(DeviceQueue, SlotsInFlightAreBoundedAndComeBackThoughNobodyAsksForThem) {
  for (std::size_t i = 0; i < detail::DeviceQueue::max_events; ++i) record(0);
  const auto refused = record(0);
  EXPECT_TRUE(mentions(refusal<std::runtime_error>([&] { refused->ready(); }), "too many"));
  EXPECT_TRUE(record(0)->ready());
}

TEST_F(DeviceQueue, NothingIsAskedOfTheDeviceWhileItIsPaused) {
  const auto slot = record(0);
  queue->pause();
  EXPECT_FALSE(slot->ready());
  queue->resume();
  EXPECT_TRUE(slot->ready());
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
