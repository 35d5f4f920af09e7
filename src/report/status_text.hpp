// One frame of the live view.
#pragma once

#include "run_data/live_run.hpp"
#include "run_data/now.hpp"
#include "support/terminal.hpp"

namespace stepwatch::detail {

/// No more lines than the screen has, and none wider. `notice` goes last, if there is one.
std::vector<std::string> status_lines(const RunStatus& run, std::string_view path,
                                      std::string_view notice, Now now, const Screen& screen);

/// Whether any rank may still be writing.
bool is_alive(const RunStatus& run, Now now);

}  // namespace stepwatch::detail
