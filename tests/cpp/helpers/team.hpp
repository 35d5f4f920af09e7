// Several ranks in one process, each with its own scripted clock, on an exchange in memory.
#pragma once

#include <atomic>
#include <deque>

#include "helpers/rig.hpp"

namespace stepwatch::test {

struct Notices {
  std::mutex mutex;
  std::map<int, std::string> messages;
  std::atomic<int> muted = -1;    // This rank's posts fail.
  std::atomic<int> garbled = -1;  // This rank's posts arrive damaged.
  std::atomic<bool> frozen = false;
};

class MemoryExchange final : public Exchange {
 public:
  MemoryExchange(std::shared_ptr<Notices> notices, int rank)
      : notices_(std::move(notices)), rank_(rank) {}

  void post(std::string_view message) override {
    while (notices_->frozen) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (notices_->muted == rank_) throw std::runtime_error("the link is down");
    const std::lock_guard lock(notices_->mutex);
    std::string& kept = notices_->messages[rank_] = message;
    if (notices_->garbled == rank_) kept.back() ^= 1;
  }
  std::vector<std::string> fetch() override {
    const std::lock_guard lock(notices_->mutex);
    std::vector<std::string> found;
    for (const auto& [rank, message] : notices_->messages) {
      if ((rank == 0) != (rank_ == 0)) found.push_back(message);
    }
    return found;
  }

 private:
  std::shared_ptr<Notices> notices_;
  int rank_;
};

class Team {
 public:
  Team(int size, const Options& options,
       std::shared_ptr<Notices> message = std::make_shared<Notices>(),
       const std::function<void(Options&)>& adjust = {})
      : notices(std::move(message)), rigs_(size) {
    for (int rank = 0; rank < size; ++rank) {
      Options own = rigs_[rank].with(options);
      own.rank = rank;
      own.world_size = size;
      own.exchange = std::make_shared<MemoryExchange>(notices, rank);
      if (adjust) adjust(own);
      runs_.emplace_back(own);
    }
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { close(); }

  Run& operator[](int rank) { return runs_[rank]; }
  Rig& rig(int rank = 0) { return rigs_[rank]; }
  void steps(int rank, int count, const Values& values = {}) {
    rigs_[rank].steps(runs_[rank], count, 1, values);
  }
  void all_steps(int count, const Values& values = {}) {
    for (int rank = 0; rank < std::ssize(runs_); ++rank) steps(rank, count, values);
  }
  void close() {
    std::vector<std::jthread> closing;
    closing.reserve(runs_.size());
    for (Run& run : runs_) closing.emplace_back([&run] { run.close(); });
  }
  Record only_record() {
    close();
    return rig().only_record(runs_[0]);
  }
  Record await_record(std::int64_t step) {
    const auto arrived = [&] {
      return !rig().records().empty() && rig().records().back().step >= step;
    };
    if (!eventually(arrived)) throw std::runtime_error("no record came");
    return rig().records().back();
  }

  std::shared_ptr<Notices> notices;

 private:
  std::deque<Rig> rigs_;
  std::deque<Run> runs_;
};

}  // namespace stepwatch::test
