#include "recorder/signal_count.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

namespace stepwatch::detail {
namespace {

volatile std::sig_atomic_t handled_value = 0;

TEST(SignalCount, AHandlerIsStillCalledOnceWithItsDetailsAndFlags) {
  const int number = SIGRTMIN + 3;
  struct sigaction own{};
  own.sa_flags = SA_SIGINFO | SA_RESTART;
  own.sa_sigaction = [](int, siginfo_t* details, void*) {
    handled_value = handled_value + details->si_value.sival_int;
  };
  struct sigaction usual{};
  ::sigaction(number, &own, &usual);
  const std::int64_t before = signals_counted();
  start_counting_signals();
  start_counting_signals();
  ::pthread_sigqueue(::pthread_self(), number, {.sival_int = 7});
  ::usleep(1);  // ThreadSanitizer holds a queued signal until a call that may block.
  struct sigaction counting{};
  ::sigaction(number, &usual, &counting);

  EXPECT_EQ(handled_value, 7);
  EXPECT_EQ(signals_counted() - before, 1);
  EXPECT_EQ(counting.sa_flags & own.sa_flags, own.sa_flags);
}

TEST(SignalCount, ASignalWithoutAHandlerKeepsItsEffect) {
  const auto usual = std::signal(SIGUSR2, SIG_IGN);
  start_counting_signals();
  EXPECT_EQ(std::signal(SIGUSR2, SIG_DFL), SIG_IGN);
  start_counting_signals();
  EXPECT_EQ(std::signal(SIGUSR2, usual), SIG_DFL);
}

}  // namespace
}  // namespace stepwatch::detail
