// Event files. Each part of the input gets a sound frame, or no mutation would pass the checksums.
#include <string>

#include "foreign_checks.hpp"
#include "tensorboard/tb_event.hpp"
#include "tensorboard/tfrecord.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepwatch::detail;
  std::string file;
  append_version_event(file, 1);
  for (std::string_view rest(reinterpret_cast<const char*>(data), size); !rest.empty();) {
    const auto choice = static_cast<unsigned char>(rest[0]);
    const std::string_view part = rest.substr(1, choice / 2);
    rest.remove_prefix(1 + part.size());
    if (choice % 8 == 0) {
      file += part;
    } else if (choice % 8 == 1) {
      const TbScalar scalar{part.substr(0, 1), 1};
      append_scalars_event(file, static_cast<double>(file.size()), choice / 8, {&scalar, 1});
    } else {
      const std::size_t start = begin_tfrecord(file);
      file += part;
      end_tfrecord(file, start);
    }
  }
  stepwatch::fuzz::check_foreign_log(file, {.step_key = size % 4 == 0 ? "a" : ""});
  return 0;
}
