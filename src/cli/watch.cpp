// The loop of `stepwatch watch`, and its dealings with the terminal.
#include <sys/select.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands.hpp"
#include "cli/standard_output.hpp"
#include "journal/run_directory.hpp"
#include "report/status_text.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {
namespace {

volatile std::sig_atomic_t stop_asked = 0;
volatile std::sig_atomic_t suspension_asked = 0;

void note_signal(int number) {
  if (number == SIGTSTP) suspension_asked = 1;
  if (number == SIGINT || number == SIGTERM || number == SIGHUP) stop_asked = 1;
}

// Signals arrive only during `sleep`, so none is missed and no frame is cut short.
class Signals {
 public:
  Signals() {
    sigset_t caught;
    sigemptyset(&caught);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH}) {
      sigaddset(&caught, number);
      std::signal(number, note_signal);
    }
    ::pthread_sigmask(SIG_BLOCK, &caught, &usual_);
  }
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals() { ::pthread_sigmask(SIG_SETMASK, &usual_, nullptr); }

  void sleep(long milliseconds) const {
    const timespec length{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
    ::pselect(0, nullptr, nullptr, nullptr, &length, &usual_);
  }

 private:
  sigset_t usual_{};
};

// The terminal's second screen, with no cursor and no wrapping of characters that are wider than
// they were taken to be.
class FullScreen {
 public:
  FullScreen() { enter(); }
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen() { leave(); }

  static void draw(const std::vector<std::string>& lines) {
    std::string frame = "\x1b[H";
    for (const std::string& line : lines)
      frame += (&line == lines.data() ? "\x1b[K" : "\n\x1b[K") + line;
    write_some(STDOUT_FILENO, frame + "\x1b[J");
  }
  static void suspend() {
    leave();
    std::raise(SIGSTOP);
    enter();
  }

 private:
  static void enter() { write_some(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l\x1b[?7l"); }
  static void leave() { write_some(STDOUT_FILENO, "\x1b[?7h\x1b[?25h\x1b[?1049l"); }
};

}  // namespace

int run_watch(const std::string& path, const Output& output) {
  const File must_exist(path, File::Mode::read);
  std::string notice;
  if (!is_run_directory(path))
    throw ReadError(path + ": there is no stepwatch run here; watch follows only journals");
  RunDataReader reader(path, [&](std::string_view message) { notice = message; }, true);
  const auto look = [&] {
    reader.update();
    return live_status(reader);
  };
  reader.update();
  reader.wait_for_heartbeats(current_time());
  RunStatus run = look();
  const auto frame = [&] {
    return status_lines(run, path, notice, current_time(), current_screen());
  };
  const auto print_frame = [&] {
    std::string text;
    for (const std::string& line : frame()) text += line + '\n';
    output.write(text + '\n');
  };

  const Signals signals;
  const bool terminal = is_smart_terminal(STDOUT_FILENO);
  if (terminal && !run.finished) {
    // A run that has gone quiet may be resumed, so the view stays.
    const FullScreen screen;
    for (; !run.finished && stop_asked == 0; run = look()) {
      FullScreen::draw(frame());
      signals.sleep(500);
      if (suspension_asked != 0) FullScreen::suspend();
      suspension_asked = 0;
    }
  }
  for (; !terminal && is_alive(run, current_time()) && stop_asked == 0; run = look()) {
    print_frame();
    signals.sleep(1000);
  }
  print_frame();
  return ExitStatus::fine;
}

}  // namespace stepwatch::detail
