#include "adapters.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "stepwatch/detail/device.hpp"
#include "support/text.hpp"

namespace stepwatch::python {
namespace {

using namespace nb::literals;

class PythonSink final : public detail::BatchSink {
 public:
  explicit PythonSink(nb::handle sink)
      : sink_(share(sink)), name_(nb::cast<std::string>(sink.attr("name"))) {}

  std::string name() const override { return name_; }
  void around_batch(const std::function<void()>& write_all) override {
    const Locked locked;
    write_all();
  }
  void open(const RunInfo& info) override {
    const Locked locked;
    call_plainly(sink_, "open", {nb::int_(info.attempt)});
  }
  void first_step(std::int64_t step, double seconds) override {
    call_plainly(sink_, "first_step", {nb::int_(step), nb::float_(seconds)});
  }
  void write(const Record& record) override { call_plainly(sink_, "write", {to_dict(record)}); }
  void flush() override {
    const Locked locked;
    call_plainly(sink_, "flush");
  }
  void close() override {
    const Locked locked;
    call_plainly(sink_, "close");
  }

 private:
  Shared sink_;
  std::string name_;
};

class PythonExchange final : public Exchange {
 public:
  explicit PythonExchange(nb::handle exchange) : exchange_(share(exchange)) {}

  void post(std::string_view message) override {
    const Locked locked;
    call_plainly(exchange_, "post", {nb::bytes(message.data(), message.size())});
  }
  std::vector<std::string> fetch() override {
    const Locked locked;
    std::vector<std::string> messages;
    const nb::object fetched = call_plainly(exchange_, "fetch");
    for (const nb::handle message : nb::cast<nb::list>(fetched)) {
      const auto bytes = nb::cast<nb::bytes>(message);
      messages.emplace_back(bytes.c_str(), bytes.size());
    }
    return messages;
  }
  void close(bool everyone_done) override {
    const Locked locked;
    call_plainly(exchange_, "close", {nb::bool_(everyone_done)});
  }

 private:
  Shared exchange_;
};

// The completion thread holds the lock for a whole poll, so these two do not take it.
class PythonPending final : public Pending {
 public:
  explicit PythonPending(nb::handle source) : source_(share(source)) {}

  bool ready() override {
    if (!ready_) ready_ = share(nb::getattr(source_.get(), "ready"));
    if (call_plainly(ready_, nullptr).ptr() != Py_True) return false;
    // Asked here, so that it too can say that the work has failed.
    const nb::object time_ns = call_plainly(source_, "ready_at");
    if (!time_ns.is_none()) ready_at_ = std::chrono::nanoseconds(nb::cast<std::int64_t>(time_ns));
    return true;
  }
  Number value(std::size_t index) override {
    return to_number(call_plainly(source_, "value", {nb::int_(index)}));
  }
  std::optional<std::chrono::nanoseconds> ready_at() override { return ready_at_; }

 private:
  Shared source_;
  Shared ready_;  // Its method, looked up once for all polls.
  std::optional<std::chrono::nanoseconds> ready_at_;
};

class PythonDevice final : public detail::Device {
 public:
  explicit PythonDevice(nb::handle device) : device_(share(device)) {}

  bool done(std::size_t slot) override {
    return call_plainly(device_, "done", {nb::int_(slot)}).ptr() == Py_True;
  }
  double elapsed_ms(std::size_t from, std::size_t to) override {
    return nb::cast<double>(call_plainly(device_, "elapsed_ms", {nb::int_(from), nb::int_(to)}));
  }
  Number read(std::size_t slot, std::size_t index) override {
    return to_number(call_plainly(device_, "read", {nb::int_(slot), nb::int_(index)}));
  }

 private:
  Shared device_;
};

struct QueueHandle {
  std::shared_ptr<detail::DeviceQueue> queue;
};
struct SlotHandle {
  std::shared_ptr<detail::DeviceQueue::Slot> slot;
};

}  // namespace

nb::object to_object(const Number& number) {
  return std::visit([](auto value) { return nb::cast(value); }, number);
}

Number to_number(nb::handle number) {
  if (PyLong_Check(number.ptr())) {
    int overflow = 0;
    const std::int64_t integer = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    if (overflow == 0) return integer;
    const double real = PyLong_AsDouble(number.ptr());
    if (PyErr_Occurred() == nullptr) return real;
    PyErr_Clear();
    return overflow * HUGE_VAL;
  }
  const double real = PyFloat_AsDouble(number.ptr());
  if (real == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return real;
}

nb::dict to_dict(const Record& record) {
  nb::dict dict;
  dict["step"] = record.step;
  dict["attempt"] = record.attempt;
  dict["time"] = record.time;
  if (!record.phase.empty()) dict["phase"] = record.phase;
  for (const auto& [key, value] : record.fields) dict[nb::cast(key)] = to_object(value);
  return dict;
}

std::shared_ptr<Sink> make_sink(nb::handle sink) { return std::make_shared<PythonSink>(sink); }

std::shared_ptr<Exchange> make_exchange(nb::handle exchange) {
  return exchange.is_none() ? nullptr : std::make_shared<PythonExchange>(exchange);
}

std::shared_ptr<Pending> make_pending(nb::handle source) {
  if (source.is_none()) return nullptr;
  if (nb::isinstance<SlotHandle>(source)) return nb::inst_ptr<SlotHandle>(source)->slot;
  return std::make_shared<PythonPending>(source);
}

decltype(Options::fence) make_fence(nb::handle fence) {
  if (fence.is_none()) return nullptr;
  return
      [function = share(fence)] { return make_pending(call_plainly(function, nullptr, {}, true)); };
}

decltype(Options::device_memory) make_memory_probe(nb::handle probe) {
  if (probe.is_none()) return nullptr;
  return [function = share(probe)] {
    const Locked locked;
    const auto sizes =
        nb::cast<std::array<std::optional<std::int64_t>, 4>>(call_plainly(function, nullptr));
    return DeviceMemory{sizes[0], sizes[1], sizes[2], sizes[3]};
  };
}

detail::Warn make_warn(nb::handle handler) {
  if (handler.is_none()) return nullptr;
  return [function = share(handler)](std::string_view message) {
    const Locked locked;
    call(function.get(), {nb::cast(detail::printable(message))});
  };
}

void bind_device(nb::module_& module) {
  nb::class_<SlotHandle>(module, "DeviceSlot")
      .def_prop_ro("number", [](const SlotHandle& self) { return self.slot->number(); })
      .def("ready", [](const SlotHandle& self) { return self.slot->ready(); })
      .def("value", [](const SlotHandle& self,
                       std::size_t index) { return to_object(self.slot->value(index)); })
      .def("ready_at", [](const SlotHandle& self) {
        const auto time = self.slot->ready_at();
        return time ? std::optional(time->count()) : std::nullopt;
      });
  nb::class_<QueueHandle>(module, "DeviceQueue")
      .def(
          "__init__",
          [](QueueHandle* self, nb::handle device, std::shared_ptr<Clock> clock) {
            new (self) QueueHandle{std::make_shared<detail::DeviceQueue>(
                std::make_shared<PythonDevice>(device), std::move(clock))};
          },
          "device"_a, "clock"_a.none())
      .def("acquire", [](const QueueHandle& self) { return SlotHandle{self.queue->acquire()}; });
}

}  // namespace stepwatch::python
