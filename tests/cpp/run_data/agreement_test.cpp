// The report, the records and the exports of random runs, held to a model and so to one another.
#include <gtest/gtest.h>

#include "export/export_rows.hpp"
#include "helpers/reading.hpp"
#include "journal/attempts.hpp"
#include "run_data/random_run.hpp"

namespace stepwatch::test {
namespace {

struct ModelSums {
  double steps = 0;  // These three cover the timed steps.
  double train_s = 0;
  double timed_tokens = 0;
  double tokens = 0;
  double loss_sum = 0;
  double warmup_s = 0;
  double checkpoint_s = 0;
  double eval_s = 0;
};

ModelSums model_sums(const RandomRun& run, const auto& covers) {
  ModelSums sums;
  for (const ModelStep& step : run.history) {
    if (!covers(step)) continue;
    const auto count = static_cast<double>(step.all_tokens());
    sums.tokens += count;
    sums.loss_sum += step.loss_sum;
    sums.checkpoint_s += step.early_checkpoint_s + step.checkpoint_s;
    sums.eval_s += step.eval_s;
    (step.warmup ? sums.warmup_s : sums.train_s) += step.train_s;
    sums.steps += step.warmup ? 0 : 1;
    sums.timed_tokens += step.warmup ? 0 : count;
  }
  return sums;
}

ModelSums model_through(const RandomRun& run, std::int64_t last) {
  return model_sums(run, [&](const ModelStep& step) { return step.number <= last; });
}

void expect_close(std::optional<double> found, double right) {
  EXPECT_NEAR(found.value_or(-1), right, 1e-9 * right);
}

void check_totals_and_evaluations(const RandomRun& run, const detail::RunData& data) {
  EXPECT_EQ(data.steps, std::ssize(run.history));
  EXPECT_EQ(data.totals.tokens.known(), model_through(run, data.steps).tokens);
  Series evaluations;
  for (const ModelStep& step : run.history) {
    if (step.eval_s == 0) continue;
    evaluations.steps.push_back(step.number);
    evaluations.values.push_back(step.eval_loss);
  }
  ASSERT_EQ(data.curves.contains("eval/loss"), !evaluations.steps.empty());
  if (evaluations.steps.empty()) return;
  ASSERT_EQ(data.curves.at("eval/loss").steps, evaluations.steps);
  for (std::size_t i = 0; i < evaluations.steps.size(); ++i)
    expect_close(data.curves.at("eval/loss").values[i], evaluations.values[i]);
}

void check_report(const RandomRun& run) {
  const detail::Report report = report_of(run.dir);
  check_totals_and_evaluations(run, report.run);
  const ModelSums all = model_through(run, std::ssize(run.history));
  detail::WallTime wall = *report.run.wall;
  expect_close(wall.step + wall.data, all.train_s);
  expect_close(wall.warmup, all.warmup_s);
  expect_close(wall.pauses["checkpoint"], all.checkpoint_s + run.checkpoints_at_cuts_s());
  expect_close(wall.pauses["eval"], all.eval_s);
  expect_close(wall.total() - wall.down, run.lived_s);
  EXPECT_TRUE(wall.other == 0 || wall.lost > 0);
  ASSERT_EQ(report.run.by_step.timed_steps(), all.steps);
  for (const detail::Row& row : report.run.by_step.rows)
    EXPECT_EQ(row.time_s, run.history.at(row.step - 1).train_s);
  const Series& loss = report.run.curves.at("loss");
  for (const ModelStep& step : run.history)
    expect_close(loss.values.at(step.number - 1),
                 step.loss_sum / static_cast<double>(step.all_tokens()));
  if (all.steps == 0) return;
  expect_close(report.step_s->mean, all.train_s / all.steps);
  expect_close(report.run.tokens_per_s, all.timed_tokens / all.train_s);
}

void check_records(const RandomRun& run) {
  const auto curves = load(run.dir.path());
  const auto at = [&](const char* key, std::int64_t step) -> std::optional<double> {
    if (!curves.contains(key)) return std::nullopt;
    const Series& series = curves.at(key);
    const auto found = std::ranges::find(series.steps, step);
    if (found == series.steps.end()) return std::nullopt;
    return series.values[found - series.steps.begin()];
  };
  for (const ModelStep& end : run.history) {
    SCOPED_TRACE("step " + std::to_string(end.number));
    if (end.number % run.log_every != 0 && &end != &run.history.back()) continue;
    const auto in_interval = [&](const ModelStep& step) {
      return step.number <= end.number &&
             (step.number - 1) / run.log_every == (end.number - 1) / run.log_every;
    };
    const ModelSums interval = model_sums(run, in_interval);
    EXPECT_EQ(at("attempt", end.number), end.attempt);
    expect_close(at("loss/global", end.number), interval.loss_sum / interval.tokens);
    EXPECT_EQ(at("tokens/total", end.number), model_through(run, end.number).tokens);
    expect_close(at("train_s/total", end.number), model_through(run, end.number).train_s);
    const ModelSums own = model_sums(run, [&](const ModelStep& step) {
      return in_interval(step) && step.attempt == end.attempt;
    });
    if (own.steps == 0) continue;
    expect_close(at("step_s/global", end.number), own.train_s / own.steps);
    expect_close(at("tokens_per_s/global", end.number), own.timed_tokens / own.train_s);
  }
}

// Returns how many ranks' steps of each attempt the export lacks.
std::map<int, std::size_t> check_export(const RandomRun& run) {
  std::map<int, std::size_t> missing;
  for (const ModelStep& step : run.history) missing[step.attempt] += step.tokens.size();
  detail::read_step_rows(run.dir.path(), {}, {}, [&](const detail::ExportRow& fields) {
    const Record row{.fields = fields};
    const ModelStep& step = run.history.at(static_cast<std::size_t>(row.at("step")) - 1);
    EXPECT_EQ(row.at("attempt"), step.attempt);
    EXPECT_EQ(row.at("tokens"), step.tokens.at(static_cast<std::size_t>(row.at("rank"))));
    --missing[step.attempt];
  });
  std::erase_if(missing, [](const auto& attempt) { return attempt.second == 0; });
  return missing;
}

void check_with_a_flipped_bit(RandomRun& run) {
  const auto attempts = detail::list_attempts(run.dir.path(), {});
  const int damaged = run.dice.below(run.attempts);
  const auto& journals = attempts.at(damaged).journals;
  const std::filesystem::path path =
      journals[run.dice.below(static_cast<int>(journals.size()))].path;
  const std::string sound = read_file(path);
  std::string bytes = sound;
  const int bit = run.dice.below(8 * static_cast<int>(bytes.size()));
  SCOPED_TRACE(path.filename().string() + ", bit " + std::to_string(bit));
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
  write_file(path, bytes);

  std::map<int, std::size_t> missing = check_export(run);
  missing.erase(damaged);
  EXPECT_TRUE(missing.empty());
  int warnings = 0;
  const detail::RunData data =
      detail::from_journals(run.dir.path(), [&](std::string_view) { ++warnings; });
  EXPECT_GE(warnings, 1);
  if (const auto total = data.totals.tokens.known()) {
    EXPECT_EQ(total, model_through(run, data.last_step).tokens);
  }
  const Series totals = load(run.dir.path(), [](std::string_view) {})["tokens/total"];
  for (std::size_t i = 0; i < totals.steps.size(); ++i)
    EXPECT_EQ(totals.values[i], model_through(run, totals.steps[i]).tokens);
  write_file(path, sound);
}

void check_rank_zero_alone(const RandomRun& run) {
  const detail::RunData shared = report_of(run.dir).run;
  bool whole_intervals = true;  // Others are cut by a resume, and only rank 0's part is known.
  for (const detail::Attempt& attempt : detail::list_attempts(run.dir.path(), {})) {
    for (const auto& file : std::span(attempt.journals).subspan(1))
      std::filesystem::remove(file.path);
    whole_intervals &= attempt.from_step % run.log_every == 0;
  }
  const detail::RunData alone = report_of(run.dir).run;
  check_totals_and_evaluations(run, alone);
  if (!whole_intervals || !shared.step_s) return;
  expect_close(alone.step_s, *shared.step_s);
  expect_close(alone.tokens_per_s, *shared.tokens_per_s);
}

class Agreement : public testing::TestWithParam<int> {};

TEST_P(Agreement, HoldsThroughRanksPausesResumesAndDamage) {
  constexpr int seeds = 8;
  for (int seed = GetParam() * seeds; seed < (GetParam() + 1) * seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomRun run(seed);
    check_report(run);
    check_records(run);
    EXPECT_TRUE(check_export(run).empty());
    for (int flip = 0; flip < 8; ++flip) check_with_a_flipped_bit(run);
    check_rank_zero_alone(run);
  }
}

INSTANTIATE_TEST_SUITE_P(RandomRuns, Agreement, testing::Range(0, 4));

}  // namespace
}  // namespace stepwatch::test
