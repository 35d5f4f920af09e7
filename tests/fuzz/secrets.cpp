// A text, a command and a config to mask, and the key of a stored object.
#include "support/secrets.hpp"

#include <cstdlib>
#include <stdexcept>

#include "journal/stored_objects.hpp"
#include "support/config.hpp"

using namespace stepwatch::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT
  const std::string text(reinterpret_cast<const char*>(data), size);
  masked(text);
  if (masked_command({text, "--api-key", "ZQ7", text})[2] != secret_mask) std::abort();
  if (const auto object = parse_object_key(text); object && object->start >= object->end)
    std::abort();
  std::string json;
  try {
    json = masked_config(text).json;
  } catch (const std::invalid_argument&) {
    return 0;
  }
  config_values(json);  // It throws unless that is sound JSON.
  return 0;
}
