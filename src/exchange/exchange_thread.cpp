#include "exchange/exchange_thread.hpp"

#include <algorithm>
#include <utility>

namespace stepwatch::detail {

using namespace std::chrono_literals;

// However many ranks there are, together they poll at most 4,000 times a second.
ExchangeThread::ExchangeThread(std::shared_ptr<Exchange> exchange, int world_size,
                               std::function<void()> on_mail, Warn warn)
    : exchange_(std::move(exchange)),
      least_period_(world_size * 250us),
      on_mail_(std::move(on_mail)),
      warn_(std::move(warn)) {}

void ExchangeThread::run() {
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
    notifier_.wait_for(std::max({period, least_period_, delay}));
  }
  failure_of([&] { exchange_->close(*stop); });
  exchange_.reset();
}

void ExchangeThread::fetch() {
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

void ExchangeThread::post(std::string message) {
  {
    const std::lock_guard lock(mutex_);
    outgoing_ = std::move(message);
  }
  if (hurried_ && !failing_) notifier_.notify();
}

std::vector<std::string> ExchangeThread::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(incoming_, {});
}

void ExchangeThread::hurry(bool on) {
  if (!hurried_.exchange(on) && on) notifier_.notify();
}

void ExchangeThread::stop(bool everyone_done) {
  {
    const std::lock_guard lock(mutex_);
    stop_ = everyone_done;
  }
  notifier_.notify();
}

}  // namespace stepwatch::detail
