#include "recorder/rank_lock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <system_error>

namespace stepwatch::detail {
namespace {

// A process's record locks do not exclude each other, so its own locks are listed here.
struct ProcessState {
  std::mutex mutex;
  std::set<std::filesystem::path> claimed;
  std::atomic<int> generation = 0;
};

// Never destroyed, since a run may be closed from another static's destructor.
ProcessState& process_state() {
  static ProcessState* const state = [] {
    pthread_atfork([] { process_state().mutex.lock(); }, [] { process_state().mutex.unlock(); },
                   [] {
                     ++process_state().generation;
                     process_state().claimed.clear();
                     process_state().mutex.unlock();
                   });
    return new ProcessState;
  }();
  return *state;
}

[[noreturn]] void refuse_rank(const std::filesystem::path& dir, int rank,
                              const std::string& writer) {
  throw std::system_error(
      EBUSY, std::generic_category(),
      dir.string() + ": rank " + std::to_string(rank) + " is already being written by " + writer);
}

}  // namespace

RankLock::RankLock(const std::filesystem::path& dir, int rank) {
  make_directories(dir);
  make_directories(dir / ".locks");
  path_ = std::filesystem::canonical(dir / ".locks") / ("rank_" + std::to_string(rank) + ".lock");
  ProcessState& state = process_state();
  const std::lock_guard lock(state.mutex);
  if (state.claimed.contains(path_)) {
    refuse_rank(dir, rank, "this process; close that run or choose another directory");
  }
  file_.emplace(path_, File::Mode::append);
  struct flock region{};
  region.l_type = F_WRLCK;
  // Any other error means that the file system has no locks, which is no reason to stop a job.
  if (::fcntl(file_->descriptor(), F_SETLK, &region) != 0 && (errno == EAGAIN || errno == EACCES)) {
    const bool named = ::fcntl(file_->descriptor(), F_GETLK, &region) == 0 && region.l_pid > 0;
    refuse_rank(dir, rank,
                (named ? "process " + std::to_string(region.l_pid) : "another process") +
                    "; choose another directory");
  }
  state.claimed.insert(path_);
}

RankLock::~RankLock() {
  ProcessState& state = process_state();
  const std::lock_guard lock(state.mutex);
  file_.reset();
  state.claimed.erase(path_);
}

const std::atomic<int>& fork_generation() { return process_state().generation; }

}  // namespace stepwatch::detail
