// A std::shared_future as a Pending.
#include "stepwatch/values.hpp"

#include <stdexcept>

namespace stepwatch {
namespace {

class PendingFuture final : public Pending {
 public:
  explicit PendingFuture(std::shared_future<double> future) : future_(std::move(future)) {
    if (!future_.valid()) throw std::invalid_argument("a value is a future that has no state");
  }

  bool ready() override {
    if (future_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return false;
    future_.get();  // Runs a deferred one, and throws a failed one's exception.
    return true;
  }
  Number value(std::size_t /*index*/) override { return future_.get(); }

 private:
  std::shared_future<double> future_;
};

}  // namespace

Value::Value(std::shared_future<double> future)
    : Value(std::make_shared<PendingFuture>(std::move(future))) {}

}  // namespace stepwatch
