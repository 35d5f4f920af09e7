// A std::shared_future as a Pending.
#pragma once

#include <future>
#include <stdexcept>

#include "stepwatch/pending.hpp"

namespace stepwatch::detail {

class PendingFuture final : public Pending {
 public:
  explicit PendingFuture(std::shared_future<double> future) : future_(std::move(future)) {
    if (!future_.valid()) throw std::invalid_argument("a value is a future that has no state");
  }

  bool running() const {
    return future_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
  }
  bool ready() override {
    if (running()) return false;
    future_.get();  // Runs a deferred one, and throws a failed one's exception.
    return true;
  }
  Number value(std::size_t /*index*/) override { return future_.get(); }

 private:
  std::shared_future<double> future_;
};

}  // namespace stepwatch::detail
