#include "jax_arrays.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "adapters.hpp"

namespace stepwatch::python {
namespace {

using namespace std::chrono_literals;

void block_until_ready(nb::handle array) {
  static const nb::handle name = interned("block_until_ready");
  call_method(name, {array});
}

// How often this thread has gone to sleep.
std::int64_t sleeps() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// JAX takes the interpreter's lock before a wait returns, and nothing tells how long that took. But
// a thread that waits for the lock sleeps once for each switch interval, and once or twice more
// while the lock is handed over, so the number of its sleeps gives the delay.
detail::Awaitable::Delay lock_delay(std::int64_t slept, std::chrono::nanoseconds waited) {
  const std::int64_t for_lock = slept - 1;
  if (for_lock <= 0) return {};
  const double interval_s = nb::cast<double>(call(PySys_GetObject("getswitchinterval")));
  const auto intervals = [interval_s](double count) {
    return std::llround(std::max(count, 0.0) * interval_s * 1e9);
  };
  // A long wait also wakes, and takes the lock, to look for signals. Then the sleeps may have come
  // before the work's end.
  constexpr auto signal_period = 200ms;
  const auto count = static_cast<double>(for_lock);
  if (waited - std::chrono::nanoseconds(intervals(count - 3)) >= signal_period) {
    const auto looks = static_cast<double>(waited / signal_period);
    return {0, intervals((count - looks) / (looks + 1) - 1) / 2, intervals(count - looks)};
  }
  // A sleep lasts a little longer than it asks for.
  constexpr double oversleep = 1.05;
  return {intervals(count - 3), intervals(count - 1.5), intervals(count * oversleep)};
}

class JaxCopies final : public detail::Awaitable {
 public:
  JaxCopies(nb::handle copies, bool was_done, bool waited_for, nb::handle read)
      : Awaitable(was_done), copies_(share(copies)), waited_for_(waited_for), read_(read) {}

  bool ready() override {
    if (!Awaitable::ready()) return false;
    // A failed array is ready too. It raises when it is read, or else here.
    if (waited_for_) plainly([this] { block_until_ready(copy(0)); });
    return true;
  }
  Number value(std::size_t index) override {
    Number number;
    plainly([&] { number = to_number(call(read_, {copy(index)})); });
    return number;
  }

 private:
  bool done() override {
    bool answer = true;
    detail::failure_of([&] { plainly([&] { answer = is_ready(copy(0)); }); });
    return answer;
  }
  Delay wait() override {
    lock_for_poll();
    const std::int64_t before = sleeps();
    const detail::RealTime start = detail::RealClock::now();
    Delay delay;
    detail::failure_of([&] {
      block_until_ready(copy(0));
      delay = lock_delay(sleeps() - before, detail::RealClock::now() - start);
    });
    return delay;
  }

  nb::handle copy(std::size_t index) const { return PyTuple_GET_ITEM(copies_.get(), index); }
  template <class Body>
  static void plainly(Body body) {
    lock_for_poll();
    try {
      body();
    } catch (const nb::python_error& error) {
      throw std::runtime_error(describe(error));
    }
  }

  Shared copies_;
  bool waited_for_;
  nb::handle read_;  // A module's function, which is never freed.
};

}  // namespace

bool is_ready(nb::handle array) {
  static const nb::handle name = interned("is_ready");
  return call_method(name, {array}).is(Py_True);
}

std::shared_ptr<detail::Awaitable> make_jax_pending(nb::handle copies, bool was_done,
                                                    bool waited_for, nb::handle read) {
  return std::make_shared<JaxCopies>(copies, was_done, waited_for, read);
}

}  // namespace stepwatch::python
