#include "pending.hpp"

#include <algorithm>

#include "adapters.hpp"

namespace stepwatch::python {
namespace {

class PythonPending final : public Pending {
 public:
  explicit PythonPending(nb::handle source) : source_(share(source)) {}

  bool ready() override {
    lock_for_poll();
    if (call_plainly(source_, "ready").ptr() != Py_True) return false;
    const nb::object time_ns = call_plainly(source_, "ready_at");
    if (!time_ns.is_none()) ready_at_ = std::chrono::nanoseconds(nb::cast<std::int64_t>(time_ns));
    return true;
  }
  Number value(std::size_t index) override {
    lock_for_poll();
    return to_number(call_plainly(source_, "value", {nb::int_(index)}));
  }
  std::optional<std::chrono::nanoseconds> ready_at() override { return ready_at_; }

 private:
  Shared source_;
  std::optional<std::chrono::nanoseconds> ready_at_;
};

class AllPending final : public Pending {
 public:
  explicit AllPending(const nb::list& sources) {
    for (const nb::handle source : sources) parts_.push_back(make_pending(source));
  }

  bool ready() override { return std::ranges::all_of(parts_, &Pending::ready); }
  Number value(std::size_t /*index*/) override { throw std::logic_error("wait has no number"); }
  std::optional<std::chrono::nanoseconds> ready_at() override {
    std::chrono::nanoseconds last{};
    for (const auto& part : parts_) {
      const auto time = part->ready_at();
      if (!time) return std::nullopt;
      last = std::max(last, *time);
    }
    return last;
  }

 private:
  std::vector<std::shared_ptr<Pending>> parts_;
};

}  // namespace

std::shared_ptr<Pending> make_pending(nb::handle source) {
  if (nb::isinstance<PendingHandle>(source)) return nb::inst_ptr<PendingHandle>(source)->pending;
  if (!nb::isinstance<nb::list>(source)) return std::make_shared<PythonPending>(source);
  const auto sources = nb::borrow<nb::list>(source);
  return sources.size() == 1 ? make_pending(sources[0]) : std::make_shared<AllPending>(sources);
}

}  // namespace stepwatch::python
