// A saved state: as text, and as the data inside its checksum.
#include "journal/state.hpp"

#include <cstdlib>

#include "metrics/figures.hpp"
#include "support/errors.hpp"

using namespace stepwatch::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    decode_state({1, 0, std::string(bytes)});
  } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): the right answer.
  }
  SavedState state;
  try {
    state = decode_state_data(bytes, 1 + static_cast<int>(size % 2));
  } catch (const ReadError&) {
    return 0;
  }
  solo_record({}, {}, {}, state.resume, state.names);
  if (decode_state(encode_state(state)).resume.step != state.resume.step) std::abort();
  return 0;
}
