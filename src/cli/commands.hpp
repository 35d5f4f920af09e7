// The commands of the `stepwatch` program, apart from the parsing of their arguments.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "analysis/source.hpp"
#include "render/terminal.hpp"

namespace stepwatch::detail {

struct ExitStatus {
  enum : int { fine, regression, bad_input };
};

/// Where a command's output goes.
struct Output {
  std::function<void(std::string_view)> write;
  Warn warn;
  Screen screen{};
};

struct ReportArguments {
  std::string path;
  bool json = false;
};

// Each returns the exit status, and throws if its input cannot be read.

int run_report(const ReportArguments& arguments, const ReadOptions& reading, const Output& output);

/// Parses the arguments and runs a command. Errors go to `output.warn`.
int run_command_line(int argc, const char* const* argv, const Output& output);

}  // namespace stepwatch::detail
