// The messages between ranks, and what rank 0 and the others make of them.
#include "exchange/coordinator.hpp"
#include "exchange/participant.hpp"

using namespace stepwatch::detail;

namespace {

struct Deaf final : Coordinator::Listener, Participant::Listener {
  void on_warning(const std::string& /*message*/) override {}
  void on_peer_summary(std::string_view /*summary*/) override {}
  void on_peer_hang(int /*rank*/, const std::optional<HangNotice>& /*hang*/) override {}
  void on_joined(std::int64_t /*attempt*/, std::int64_t /*id*/) override {}
  void on_job_record(stepwatch::Record /*record*/, std::int64_t /*ticket*/,
                     bool /*blank*/) override {}
  void on_state(std::int64_t /*step*/, std::string_view /*resume*/) override {}
};

void refused_or_read(const auto& read) {
  try {
    read();
  } catch (const ReadError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  constexpr std::int64_t id = 1;
  const Job job{.world_size = 2};
  const auto timeout = std::chrono::seconds(1);
  Deaf deaf;
  const auto give_to_hub = [&](ParticipantMessage note) {
    Coordinator hub(job, 0, id, timeout, deaf);
    note.coordinator_id = id;
    note.job = job;
    hub.receive(note, {});
    hub.settle({}, true);
    hub.changed_message();
  };
  refused_or_read([&] { open_frame(bytes, message_format); });
  refused_or_read([&] { give_to_hub(decode_participant_message(bytes)); });
  refused_or_read([&] {
    ParticipantMessage note;
    note.summaries = {std::string(bytes)};
    give_to_hub(note);
  });
  refused_or_read([&] {
    const Vocabulary names;
    Participant participant(job, 1, id, timeout, names, deaf);
    CoordinatorMessage message = decode_coordinator_message(bytes);
    message.job = job;
    message.welcome = {id};
    participant.offer({}, 1);
    participant.receive(message);
    participant.due_message({});
  });
  return 0;
}
