#include "settings.hpp"

#include <charconv>
#include <iostream>
#include <stdexcept>
#include <string>

namespace byte_lm {
namespace {

constexpr const char* usage = R"(Trains a small byte-level language model and records the run.

  --dir DIR          where the run and its checkpoint go (runs/byte_lm)
  --text PATH        a file, or a directory of Markdown files (stepwatch's docs)
  --steps N          the step to stop at (1500)
  --log-every N      steps in an interval (100)
  --eval-every N     steps between evaluations, each followed by a checkpoint (500)
  --slow-loader MS   make each fetch this much slower, on the last rank only (0)
  --resume           go on from the checkpoint in DIR
)";

std::int64_t whole_number(const std::string& option, const std::string& text, std::int64_t least) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least) {
    throw std::invalid_argument(option + " takes a whole number from " + std::to_string(least) +
                                ", not '" + text + "'");
  }
  return number;
}

}  // namespace

std::optional<Settings> parse_settings(int argc, char** argv) {
  Settings settings{.text = BYTE_LM_DEFAULT_TEXT};
  for (int i = 1; i < argc; ++i) {
    const std::string option = argv[i];
    const auto value = [&]() -> std::string {
      if (++i == argc) throw std::invalid_argument(option + " needs a value");
      return argv[i];
    };
    if (option == "--dir") {
      settings.dir = value();
    } else if (option == "--text") {
      settings.text = value();
    } else if (option == "--steps") {
      settings.steps = whole_number(option, value(), 1);
    } else if (option == "--log-every") {
      settings.log_every = whole_number(option, value(), 1);
    } else if (option == "--eval-every") {
      settings.eval_every = whole_number(option, value(), 1);
    } else if (option == "--slow-loader") {
      settings.slow_loader = std::chrono::milliseconds(whole_number(option, value(), 0));
    } else if (option == "--resume") {
      settings.resume = true;
    } else if (option == "--help" || option == "-h") {
      std::cout << usage;
      return std::nullopt;
    } else {
      throw std::invalid_argument("unknown option '" + option + "'; see --help");
    }
  }
  return settings;
}

}  // namespace byte_lm
