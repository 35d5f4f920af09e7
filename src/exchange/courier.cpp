#include "exchange/courier.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::detail {

using namespace std::chrono_literals;

// However many ranks there are, together they poll at most 4,000 times a second.
Courier::Courier(std::shared_ptr<Exchange> exchange, int world_size, std::function<void()> on_mail,
                 Warn warn)
    : exchange_(std::move(exchange)),
      least_period_(world_size * 250us),
      on_mail_(std::move(on_mail)),
      warn_(std::move(warn)) {}

void Courier::run() {
  std::optional<std::string> unsent;
  std::optional<bool> stop;
  RealClock::duration delay = 0s;
  bool warned = false;
  while (!stop) {
    {
      const std::lock_guard lock(mutex_);
      if (outgoing_) unsent = std::exchange(outgoing_, std::nullopt);
      stop = stop_;
    }
    const auto failure = failure_of([&] {
      if (unsent) exchange_->post(*unsent);
      unsent.reset();
      if (!stop) fetch();
    });
    failing_ = failure.has_value();
    if (stop) break;
    if (failure && !std::exchange(warned, true)) {
      warn_("the exchange between ranks failed: " + *failure + "; training goes on");
    }
    delay = failure ? std::clamp<RealClock::duration>(2 * delay, 100ms, 10s) : 0s;
    const RealClock::duration period = hurried_ ? 5ms : 100ms;
    bell_.wait_for(std::max({period, least_period_, delay}));
  }
  failure_of([&] { exchange_->close(*stop); });
  exchange_.reset();
}

void Courier::fetch() {
  std::vector<std::string> messages = exchange_->fetch();
  std::unordered_set<std::size_t> hashes;
  std::erase_if(messages, [&](const std::string& message) {
    const std::size_t hash = std::hash<std::string>{}(message);
    hashes.insert(hash);
    return message.empty() || seen_.contains(hash);
  });
  seen_.swap(hashes);
  if (messages.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    // The newest message of each rank repeats what matters, should the reader fall far behind.
    if (incoming_.size() > 64 * seen_.size()) {
      incoming_.clear();
      seen_.clear();
    }
    std::ranges::move(messages, std::back_inserter(incoming_));
  }
  on_mail_();
}

void Courier::post(std::string message) {
  {
    const std::lock_guard lock(mutex_);
    outgoing_ = std::move(message);
  }
  if (hurried_ && !failing_) bell_.ring();
}

std::vector<std::string> Courier::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(incoming_, {});
}

void Courier::hurry(bool on) {
  if (!hurried_.exchange(on) && on) bell_.ring();
}

void Courier::stop(bool everyone_done) {
  {
    const std::lock_guard lock(mutex_);
    stop_ = everyone_done;
  }
  bell_.ring();
}

}  // namespace stepwatch::detail
