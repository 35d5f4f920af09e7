#include "launch/child_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <tuple>
#include <utility>

#include "journal/process_exit.hpp"

namespace stepwatch::detail {
namespace {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  return result;
}

struct Pipe {
  Pipe() { checked(::pipe2(ends.data(), O_CLOEXEC)); }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends) ::close(end);
  }

  void send(int number) const { std::ignore = ::write(ends[1], &number, sizeof number); }
  // 0 after that time, or when no writer is left.
  int receive(int milliseconds) const {
    pollfd readable{ends[0], POLLIN, 0};
    int number = 0;
    if (::poll(&readable, 1, milliseconds) > 0)
      std::ignore = ::read(ends[0], &number, sizeof number);
    return number;
  }

  std::array<int, 2> ends{};
};

// The child does not outlive a SIGKILL of this process.
pid_t fork_bound_child() {
  const pid_t parent = ::getpid();
  const pid_t child = checked(::fork());
  if (child == 0 && (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent)) ::_exit(1);
  return child;
}

// A signal from a terminal or a scheduler has reached the command too, and to repeat it would cut
// its handler short. The kernel does not say whom else a signal went to, so an idle process tells.
class Bystander {
 public:
  explicit Bystander(const sigset_t& signals) : process_(fork_bound_child()) {
    if (process_ != 0) return;
    ::prctl(PR_SET_NAME, "sw-signals");
    for (;;) {
      if (const int number = ::sigwaitinfo(&signals, nullptr); number > 0) heard_.send(number);
    }
  }
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander() {
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  bool also_got(int signal) const {
    constexpr int wait_ms = 200;
    int number = 0;
    while ((number = heard_.receive(wait_ms)) != 0 && number != signal) {
    }
    return number != 0;
  }

 private:
  Pipe heard_;
  pid_t process_;
};

}  // namespace

std::string ChildEnd::error() const {
  static const std::map<int, std::string> names = {
      {SIGABRT, "SIGABRT"}, {SIGALRM, "SIGALRM"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGHUP, "SIGHUP"},   {SIGILL, "SIGILL"},   {SIGINT, "SIGINT"},   {SIGKILL, "SIGKILL"},
      {SIGPIPE, "SIGPIPE"}, {SIGQUIT, "SIGQUIT"}, {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"},
      {SIGUSR1, "SIGUSR1"}, {SIGUSR2, "SIGUSR2"}, {SIGXCPU, "SIGXCPU"}};
  if (names.contains(signal)) return names.at(signal);
  if (signal != 0) return fmt::format("SIG{}", signal);
  return exit_status_error(status);
}

ChildEnd run_child(std::vector<std::string> command,
                   const std::map<std::string, std::string>& variables) {
  sigset_t signals;
  sigset_t usual_mask;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD})
    sigaddset(&signals, number);
  ::pthread_sigmask(SIG_BLOCK, &signals, &usual_mask);
  const auto usual_on_child = std::signal(SIGCHLD, SIG_DFL);
  const Bystander bystander(signals);

  Pipe start;
  ChildEnd end{.process = fork_bound_child()};
  if (end.process == 0) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): a forked child has one thread.
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
    std::vector<char*> words(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
    std::signal(SIGCHLD, usual_on_child);
    ::pthread_sigmask(SIG_SETMASK, &usual_mask, nullptr);
    ::execvp(words[0], words.data());
    const int error = errno;
    start.send(error);
    ::_exit(error == ENOENT ? 127 : 126);
  }
  ::close(std::exchange(start.ends[1], -1));
  end.start_error = start.receive(-1);

  int status = 0;
  while (::waitpid(end.process, &status, WNOHANG) == 0) {
    const int number = ::sigwaitinfo(&signals, nullptr);
    if (number < 0 || number == SIGCHLD) continue;
    if (!bystander.also_got(number) || ::getpgid(end.process) != ::getpgrp())
      ::kill(end.process, number);
  }
  end.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  end.status = end.signal != 0 ? 128 + end.signal : WEXITSTATUS(status);
  return end;
}

int end_like(const ChildEnd& child) {
  if (child.signal == 0) return child.status;
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(child.signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, child.signal);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(child.signal);
  return child.status;
}

}  // namespace stepwatch::detail
