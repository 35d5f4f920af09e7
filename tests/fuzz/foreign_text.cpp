// Any bytes as a text log: they are refused with a ReadError, or give ordered series and sane
// times.
#include "foreign_checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  stepwatch::fuzz::check_foreign_log({reinterpret_cast<const char*>(data), size});
  return 0;
}
