// A journal's bytes, as they are and with the checksums made right, so that the fuzzer gets past
// them to the events and the sums.
#include "journal/replay.hpp"

using namespace stepwatch::detail;

namespace {

void read_journal(std::string_view bytes) {
  try {
    JournalReader reader(memory_source(bytes), "fuzz", [](std::string_view) {});
    replay_records(reader, [](const stepwatch::Record&) {});
  } catch (const ReadError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  read_journal(bytes);

  const Vocabulary names;
  Header header;
  header.setup.job.log_every = 2;
  header.setup.step_time_every = 3;
  std::string framed = JournalWriter(header, names).output();
  append_frame(framed, journal_format, bytes);
  read_journal(framed);
  return 0;
}
