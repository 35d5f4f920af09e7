#include "journal/records.hpp"

#include "journal/lineage.hpp"
#include "journal/run_reader.hpp"
#include "metrics/figures.hpp"

namespace stepwatch::detail {

RecordReader::RecordReader(const Attempt& attempt, const JournalFile& file, TakeRecord take)
    : RankReader(attempt, file, Extras::sum),
      take_(std::move(take)),
      aggregator_(header().setup, names(), timeline(), *this) {}

void RecordReader::on_event(const Event& event) {
  if (auto record = take_ ? record_in(event) : std::nullopt) on_record(std::move(*record));
  if (const auto totals = totals_in(event)) aggregator_.set_totals(*totals);
  aggregator_.on_event(event);
}

// With several ranks, rank 0 has journalled the job's records as they were.
void RecordReader::on_summary(const Summary& summary, std::int64_t /*ticket*/) {
  const Job& job = header().setup.job;
  const bool blank = summary.kind == Summary::Kind::phase && summary.steps == 0;
  if (take_ && job.world_size == 1 && !blank)
    on_record(solo_record(summary, names(), job, base(), sum_names()));
}

void RecordReader::on_record(Record record) {
  record.attempt = attempt().number;
  if (take_) take_(record);
}

void read_records(const std::filesystem::path& dir, const Warn& warn, const TakeRecord& take) {
  read_journals(dir, warn, [&](const Attempt& attempt, const JournalFile& file) {
    const auto take_standing = [&take, last = attempt.last_standing](const Record& record) {
      if (record.step <= last) take(record);
    };
    const bool first = &file == &attempt.journals.front();
    return first ? std::make_shared<RecordReader>(attempt, file, take_standing) : nullptr;
  });
}

void read_revived_records(const std::filesystem::path& dir, std::int64_t number, std::int64_t step,
                          std::optional<std::int64_t> origin,
                          const std::function<void(std::int64_t, const Record&)>& take) {
  std::vector<Attempt> before = list_attempts(dir, {}, Journals::of_rank_zero);
  std::erase_if(before,
                [&](const Attempt& each) { return each.number >= number || !each.has_steps; });
  trace_history(before);
  std::vector<Attempt> after = before;
  after.push_back({.has_steps = true, .from_step = step, .base = Resume::unknown(step)});
  after.back().base->origin = origin;
  trace_history(after);

  std::optional<std::int64_t> first;
  for (std::size_t i = 0; i < before.size(); ++i) {
    const Attempt& attempt = after[i];
    const std::int64_t stood = before[i].in_history ? before[i].last_standing : attempt.from_step;
    if (!attempt.in_history || (!first && attempt.last_standing <= stood)) continue;
    first = first.value_or(stood == 0 ? 0 : stood + 1);  // Step 0 may have an evaluation.
    RecordReader(attempt, attempt.journals.front(), [&](const Record& record) {
      if (record.step >= *first && record.step <= attempt.last_standing) take(*first, record);
    }).read();
  }
}

}  // namespace stepwatch::detail
