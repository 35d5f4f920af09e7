#include "recorder/exit_watch.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <mutex>
#include <vector>

#include "support/errors.hpp"
#include "support/thread.hpp"

namespace stepwatch::detail {

struct ExitWatch::Watched {
  std::optional<LastUpload> upload;
  std::filesystem::path journal{};
  int rank = 0;
  bool closed = false;
};

namespace {

struct WatchedRuns {
  std::mutex mutex;  // Also for their members.
  std::vector<std::shared_ptr<ExitWatch::Watched>> runs;
};

// Only glibc tells a handler the status.
void call_at_exit() {
#ifdef __GLIBC__
  // Unlike one of `atexit`, the handler would outlive a plug-in that is unloaded.
  if (Dl_info self{}; ::dladdr(reinterpret_cast<void*>(&record_exit_status), &self) != 0)
    ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  ::on_exit([](int status, void* /*unused*/) { record_exit_status(status); }, nullptr);
#endif
}

// Never destroyed, since it is needed to the very end.
WatchedRuns& watched_runs() {
  static WatchedRuns* const all = [] {
    auto* const made = new WatchedRuns;
    pthread_atfork([] { watched_runs().mutex.lock(); }, [] { watched_runs().mutex.unlock(); },
                   [] {
                     watched_runs().runs.clear();
                     watched_runs().mutex.unlock();
                   });
    call_at_exit();
    return made;
  }();
  return *all;
}

}  // namespace

ExitWatch::ExitWatch(std::optional<LastUpload> upload)
    : watched_(std::make_shared<Watched>(Watched{std::move(upload)})) {
  WatchedRuns& all = watched_runs();
  const std::lock_guard lock(all.mutex);
  // One that nothing else refers to has failed to open.
  std::erase_if(all.runs, [](const auto& run) { return run->closed || run.use_count() == 1; });
  all.runs.push_back(watched_);
}

void ExitWatch::set_journal(std::filesystem::path path, int rank) {
  const std::lock_guard lock(watched_runs().mutex);
  watched_->journal = std::move(path);
  watched_->rank = rank;
}

void ExitWatch::close(bool has_error) {
  const std::lock_guard lock(watched_runs().mutex);
  watched_->closed = true;
  if (has_error) std::erase(watched_runs().runs, watched_);
}

void record_exit_status(int status) noexcept {
  constexpr int low_byte = 0xff;  // All that the parent gets.
  if ((status & low_byte) == 0) return;
  const auto failure = failure_of([status] {
    std::vector<ExitWatch::Watched> runs;
    {
      const std::lock_guard lock(watched_runs().mutex);
      for (const auto& run : std::exchange(watched_runs().runs, {})) runs.push_back(*run);
    }
    for (const ExitWatch::Watched& run : runs) {
      if (std::error_code unknown; !std::filesystem::exists(run.journal, unknown)) continue;
      write_process_exit(run.journal, {exit_status_error(status & low_byte)});
      if (run.upload) run.upload->run(run.rank);
    }
  });
  if (failure) failure_of([&] { print_warning("the exit status is not recorded: " + *failure); });
}

}  // namespace stepwatch::detail
