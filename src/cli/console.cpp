#include "cli/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>

#include "support/file.hpp"
#include "support/text.hpp"

namespace stepwatch::detail {

Screen current_screen() {
  Screen screen{.colour = wants_colour(STDOUT_FILENO)};
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0) {
    screen.columns = size.ws_col;
    screen.lines = size.ws_row;
  }
  return screen;
}

Output standard_output() {
  const auto write = [](std::string_view bytes) {
    if (write_some(STDOUT_FILENO, bytes) == bytes.size()) return;
    if (errno == EPIPE) throw OutputClosed();
    throw_errno("standard output", "cannot write");
  };
  Screen screen = current_screen();
  screen.columns = std::min(screen.columns, Screen().columns);  // Longer lines are hard to read.
  return {write, print_warning, screen};
}

double unix_now_s() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace stepwatch::detail
