#include "journal/replay.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "journal/sums_codec.hpp"
#include "metrics/figures.hpp"

namespace stepwatch::detail {
namespace {

// Runs one journal through a ledger.
class Replay final : public IntervalAggregator::Listener {
 public:
  explicit Replay(JournalReader& reader)
      : reader_(reader), aggregator_(reader.header().setup, reader.names(), *this) {}

  std::function<void(const Record&)> take_record;
  std::function<void(const Step&)> take_step;

  // Applies one event, and returns false at the end.
  bool advance() {
    const Event* event = reader_.next();
    if (event == nullptr) return false;
    try {
      if (event->kind == Event::Kind::restore) base_bytes_ = event->text;
      if (event->kind == Event::Kind::record) on_record(decode_record(event->text));
      if (event->kind == Event::Kind::gap && event->flag && !first_step_ && base_bytes_.empty()) {
        // The lost part may have held a restore.
        base_bytes_ = encode(Resume::unknown(0), reader_.names());
      }
      if (event->kind == Event::Kind::totals &&
          event->number == aggregator_.timeline().last_step()) {
        aggregator_.set_totals(decode_totals(event->text));
      }
      aggregator_.apply(*event);
    } catch (const ReadError& error) {
      throw ReadError("a journal holds sums that cannot be read: " + std::string(error.what()));
    }
    return true;
  }

  const IntervalAggregator& aggregator() const { return aggregator_; }
  std::optional<std::int64_t> first_step() const { return first_step_; }
  Resume base(Vocabulary& names) const {
    return base_bytes_.empty() ? Resume{} : decode_resume(base_bytes_, names);
  }

 private:
  void on_first_step(std::int64_t step, double /*seconds*/) override { first_step_ = step; }

  void on_step(const Step& step) override {
    if (take_step) take_step(step);
  }

  void on_summary(const Summary& summary, std::int64_t /*ticket*/) override {
    const Job& job = reader_.header().setup.job;
    if (!take_record || job.world_size > 1) return;
    if (summary.kind == Summary::Kind::phase && summary.steps == 0) return;
    if (summary.kind == Summary::Kind::interval && summary.ordinal == 0) base_ = base(base_names_);
    on_record(solo_record(summary, reader_.names(), job, base_, base_names_));
  }

  void on_record(Record record) override {
    record.attempt = reader_.header().attempt.value_or(0);
    if (take_record) take_record(record);
  }

  JournalReader& reader_;
  IntervalAggregator aggregator_;
  std::string base_bytes_;
  Vocabulary base_names_;
  Resume base_;
  std::optional<std::int64_t> first_step_;
};

std::optional<std::int64_t> first_step_of(const Attempt& attempt) {
  JournalReader reader(attempt.journals.front().path, {});
  Replay replay(reader);
  while (!replay.first_step() && replay.advance()) {
  }
  return replay.first_step();
}

// One rank's books at a step.
struct Snapshot {
  std::optional<Summary> partial;
  Resume base;
  Histories histories;
  std::optional<Record> record;  // Of the interval that ends there, where the journal has it.
};

Snapshot snapshot_at(const JournalFile& file, std::int64_t step, Vocabulary& names) {
  JournalReader reader(file.path, {});
  Replay replay(reader);
  Snapshot snapshot;
  std::int64_t reached = 0;
  replay.take_step = [&](const Step& done) {
    reached = done.number;
    if (reached != step) return;
    snapshot.partial = decode_summary(encode(replay.aggregator().partial(), reader.names()), names);
    snapshot.histories = replay.aggregator().histories();
  };
  const Job& job = file.header.setup.job;
  bool awaits_record =
      job.world_size > 1 && file.header.setup.rank == 0 && step % job.log_every == 0;
  if (awaits_record) {
    replay.take_record = [&](const Record& record) {
      if (record.kind != Record::Kind::interval || record.step < step) return;
      if (record.step == step) snapshot.record = record;
      awaits_record = false;
    };
  }
  while ((reached < step || awaits_record) && replay.advance()) {
  }
  snapshot.base = replay.base(names);
  return snapshot;
}

Resume resume_from_record(const Record& record) {
  Resume resume = Resume::unknown(record.step);
  const auto tokens = record.find("tokens/total");
  if (tokens && std::holds_alternative<std::int64_t>(*tokens)) {
    resume.work.tokens = {std::get<std::int64_t>(*tokens), true, false};
  }
  if (const auto flops = record.find("flops/total")) {
    resume.work.flops = Sum(to_double(*flops));
    resume.work.has_flops = true;
    resume.work.unpriced = {};
  }
  if (const auto time = record.find("train_s/total"))
    resume.train_ns = std::llround(to_double(*time) * 1e9);
  return resume;
}

std::optional<SavedState> state_in(const Attempt& attempt, std::int64_t step) {
  const JournalFile& lead = attempt.journals.front();
  const Job& job = lead.header.setup.job;
  SavedState state;
  Snapshot first = snapshot_at(lead, step, state.names);
  state.histories = std::move(first.histories);
  if (first.base.step == step && first.base.train_ns) {
    state.resume = first.base;
    return state;
  }
  if (!first.partial) return std::nullopt;
  if (first.record && first.record->find("train_s/total")) {
    state.resume = resume_from_record(*first.record);
    return state;
  }
  std::vector<Summary> partials = {*first.partial};
  for (const JournalFile& file : std::span(attempt.journals).subspan(1)) {
    if (auto partial = snapshot_at(file, step, state.names).partial) partials.push_back(*partial);
  }
  std::vector<const Summary*> ranks;
  ranks.reserve(partials.size());
  for (const Summary& partial : partials) ranks.push_back(&partial);
  state.resume = resume_from({ranks, {}, std::ssize(ranks) == job.world_size}, job, first.base);
  return state;
}

}  // namespace

std::optional<std::int64_t> replay_records(JournalReader& reader,
                                           const std::function<void(const Record&)>& take) {
  Replay replay(reader);
  replay.take_record = take;
  while (replay.advance()) {
  }
  reader.check_tail();
  return replay.first_step();
}

std::vector<std::int64_t> superseded_from(const std::vector<Attempt>& attempts) {
  std::vector<std::int64_t> steps(attempts.size(), std::numeric_limits<std::int64_t>::max());
  for (std::size_t i = attempts.size(); i-- > 1;) {
    steps[i - 1] = std::min(steps[i], first_step_of(attempts[i]).value_or(steps[i]));
  }
  return steps;
}

void read_records(const std::filesystem::path& dir, const Warn& warn,
                  const std::function<void(const Record&)>& take) {
  const std::vector<Attempt> attempts = list_attempts(dir, warn);
  const std::vector<std::int64_t> limits = superseded_from(attempts);
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    JournalReader reader(attempts[i].journals.front().path, warn);
    replay_records(reader, [&](Record record) {
      record.attempt = attempts[i].number;
      if (record.step < limits[i]) take(record);
    });
  }
}

SavedState state_from_journals(const std::filesystem::path& dir, std::int64_t step) {
  const std::vector<Attempt> attempts = list_attempts(dir, {});
  std::optional<SavedState> latest;
  for (const Attempt& attempt : attempts | std::views::reverse) {
    if (attempt.journals.front().header.setup.rank != 0) continue;
    auto state = state_in(attempt, step);
    if (!state) continue;
    // An attempt that began at this step has its totals, and an earlier one its histories.
    if (latest)
      latest->histories = std::move(state->histories);
    else
      latest = std::move(state);
    if (!latest->histories.empty()) break;
  }
  return latest ? std::move(*latest) : SavedState{.resume = Resume::unknown(step)};
}

}  // namespace stepwatch::detail
