#include "exchange/messages.hpp"

#include <tuple>

#include "formats/layouts.hpp"

namespace stepwatch::detail {

void fields(auto& archive, Topic& topic) {
  archive.choice(topic.kind, Summary::Kind::partial);
  archive(topic.position, topic.phase, topic.ordinal);
}

void fields(auto& archive, HangNotice& hang) {
  archive(hang.step, hang.phase, hang.idle_ns, hang.on_device);
}

void fields(auto& archive, PeerStatus& status) {
  archive(status.step, status.host_step, status.paused, status.phases, status.hang);
}

void fields(auto& archive, Note::Partial& partial) { archive(partial.step, partial.summary); }

void fields(auto& archive, Note& note) {
  archive(note.rank, note.job, note.nonce, note.board_id, note.sequence, note.answers_seen,
          note.status, note.first_summary, note.summaries, note.wants_state, note.partials,
          note.waiting, note.final_totals, note.left);
}

void fields(auto& archive, Board::Answer& answer) {
  archive(answer.topic, answer.data, answer.blank);
}

void fields(auto& archive, Board& board) {
  archive(board.job, board.id, board.attempt, board.welcome, board.first_answer, board.answers,
          board.wanted_steps, board.gathering, board.paused, board.closed);
}

namespace {

std::string framed(std::string_view data) {
  std::string frame;
  append_frame(frame, message_format, data);
  return frame;
}

}  // namespace

Topic topic_of(const Summary& summary, const Job& job, const Vocabulary& names) {
  switch (summary.kind) {
    case Summary::Kind::interval:
      return {summary.kind, job.interval_of(summary.step)};
    case Summary::Kind::phase:
      return {summary.kind, summary.step, names.phases.text(summary.phase), summary.ordinal};
    default:
      return {summary.kind, summary.step};
  }
}

std::string encode_message(const Note& note) { return framed(encode_fields(note)); }
std::string encode_message(const Board& board) { return framed(encode_fields(board)); }
Note decode_note(std::string_view data) { return decode_fields<Note>(data); }
Board decode_board(std::string_view data) { return decode_fields<Board>(data); }

std::optional<std::string> disagreement(const Job& other, const Job& rank_zero) {
  using Option = std::tuple<const char*, std::int64_t, std::int64_t>;
  for (const auto& [name, theirs, ours] :
       {Option{"world_size", other.world_size, rank_zero.world_size},
        Option{"log_every", other.log_every, rank_zero.log_every},
        Option{"model_parallel_size", other.model_parallel_size, rank_zero.model_parallel_size},
        Option{"untimed_steps", other.untimed_steps, rank_zero.untimed_steps}}) {
    if (theirs != ours) {
      return name + (" " + std::to_string(theirs)) + " but rank 0 has " + std::to_string(ours);
    }
  }
  if (other.counts != rank_zero.counts) return "another value of counts than rank 0";
  return std::nullopt;
}

}  // namespace stepwatch::detail
