// The timeline beside a plain reading of its rules, one tick at a time, on seeded runs.
#include "metrics/timeline.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>

namespace stepwatch::detail {
namespace {

// Who a tick belongs to: a pausing phase by its id, or one of these.
enum Owner : int { step_owner = -1, stall_owner = -2 };

class RandomRun {
 public:
  explicit RandomRun(unsigned seed) : random_(seed) {
    for (int i = 0; i < 120; ++i) act();
    while (!open_.empty()) end(open_.size() - 1);
    give_value(Event::Kind::step, step_slot, step_owner);
    // Completions come in order, each at a random place after its value.
    std::size_t place = 0;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      place = std::min(std::max(place, values_[i].place + i) + 1 + pick(6), events.size());
      events.insert(events.begin() + static_cast<std::ptrdiff_t>(place),
                    {.kind = Event::Kind::ready,
                     .time_ns = values_[i].ready,
                     .number = static_cast<std::int64_t>(i) + 1});
    }
  }

  std::map<int, std::int64_t> expected() const {
    std::map<int, std::int64_t> ticks;
    for (std::int64_t tick = 0; tick < last_done; ++tick) {
      const auto unready = std::ranges::find_if(
          values_, [&](const Given& v) { return v.given <= tick && tick < v.ready; });
      ++ticks[unready != values_.end() ? unready->owner : host_.at(static_cast<std::size_t>(tick))];
    }
    return ticks;
  }

  std::vector<Event> events;
  std::vector<std::int64_t> done_at;
  std::int64_t last_done = 0;
  std::int64_t wait = 0;

 private:
  struct Given {
    std::int64_t given;
    std::int64_t ready;
    int owner;
    std::size_t place;
  };

  std::size_t pick(std::size_t count) { return random_() % count; }
  std::int64_t now() const { return std::ssize(host_); }

  void act() {
    int owner = step_owner;
    if (std::ranges::count(open_, data_phase, &Event::name) > 0) owner = stall_owner;
    for (const Event& phase : open_) owner = phase.flag ? static_cast<int>(phase.name) : owner;
    const std::size_t ticks = pick(5);
    host_.insert(host_.end(), ticks, owner);
    wait += owner == stall_owner ? static_cast<std::int64_t>(ticks) : 0;

    const std::size_t choice = pick(6);
    if (choice == 0 && open_.size() < 4) {
      const auto name = static_cast<std::uint32_t>(pick(4));  // Data, another part, two pauses.
      events.push_back({.kind = Event::Kind::begin,
                        .flag = name >= 2,
                        .slot = next_slot_++,
                        .name = name,
                        .time_ns = now()});
      open_.push_back(events.back());
    } else if (choice <= 2 && !open_.empty()) {
      end(pick(open_.size()));
    } else if (choice == 3 && !open_.empty() && open_.back().flag) {
      give_value(Event::Kind::add, open_.back().slot, static_cast<int>(open_.back().name));
    } else {
      give_value(choice == 4 ? Event::Kind::step : Event::Kind::add, step_slot, step_owner);
    }
  }

  void end(std::size_t index) {
    events.push_back({.kind = Event::Kind::end, .slot = open_[index].slot, .time_ns = now()});
    open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(index));
  }

  void give_value(Event::Kind kind, std::uint8_t slot, int owner) {
    Event event{.kind = kind, .slot = slot, .time_ns = now(), .number = std::ssize(done_at) + 1};
    if (pick(3) > 0) {
      values_.push_back({now(), now() + static_cast<std::int64_t>(pick(12)), owner, events.size()});
      items_.push_back({key::wait, Item::Type::pending, {.integer = std::ssize(values_)}});
      event.items = {&items_.back(), 1};
      last_done = std::max(last_done, values_.back().ready);
    }
    last_done = std::max(last_done, now());
    if (kind == Event::Kind::step) done_at.push_back(last_done);
    events.push_back(event);
  }

  std::mt19937 random_;
  std::vector<int> host_;  // What the host does in each tick.
  std::vector<Given> values_;
  std::deque<Item> items_;
  std::vector<Event> open_;
  std::uint8_t next_slot_ = 0;
};

struct TickCounter final : Timeline::Listener {
  std::map<int, std::int64_t> ticks;
  std::vector<std::int64_t> done_at;
  std::int64_t wait = 0;

  void on_step(const Step& step) override {
    EXPECT_EQ(step.time_ns + step.pause_ns, step.end_ns - (done_at.empty() ? 0 : done_at.back()));
    done_at.push_back(step.end_ns);
    wait += step.wait_ns;
    ticks[step_owner] += step.time_ns - step.stall_ns;
    if (step.stall_ns > 0) ticks[stall_owner] += step.stall_ns;
    for (const PhaseTime& time : step.phases) {
      if (time.pause) ticks[static_cast<int>(time.name)] += time.time_ns;
    }
  }
};

}  // namespace

TEST(Timeline, GivesEachInstantToTheOwnerThatTheRulesName) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const RandomRun run(seed);
    TickCounter counter;
    Timeline timeline(0, nullptr, counter);
    for (const Event& event : run.events) timeline.apply(event);
    ASSERT_EQ(counter.done_at, run.done_at) << seed;
    ASSERT_EQ(counter.ticks, run.expected()) << seed;
    ASSERT_EQ(counter.wait, run.wait) << seed;
  }
}

}  // namespace stepwatch::detail
