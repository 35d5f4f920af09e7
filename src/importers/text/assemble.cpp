#include "importers/text/assemble.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "importers/key_names.hpp"
#include "importers/text/characters.hpp"
#include "importers/text/restarts.hpp"

namespace stepwatch::detail::foreign {
namespace {

using KeyIndex = std::uint32_t;

// The keys that place a row, as opposed to its values.
struct Axes {
  std::vector<KeyIndex> steps;  // Several spellings, of which no row has two.
  std::optional<KeyIndex> epoch;
  std::optional<KeyIndex> rank;

  bool is_step_key(KeyIndex key) const { return std::ranges::find(steps, key) != steps.end(); }
};

std::vector<std::string> numeric_keys(const Rows& rows) {
  std::vector<std::string> names;
  for (KeyIndex key = 0; key < rows.names().size(); ++key) {
    if (rows.key(key).count > 0) names.push_back(rows.names()[key]);
  }
  return names;
}

bool share_a_row(const Rows& rows, KeyIndex first, KeyIndex second) {
  return std::ranges::any_of(rows.rows(), [&](const auto& row) {
    return rows.find(row, first) && rows.find(row, second);
  });
}

std::vector<KeyIndex> guess_step_keys(const Rows& rows) {
  std::vector<std::pair<StepName, KeyIndex>> candidates;
  std::size_t most = 0;
  for (KeyIndex key = 0; key < rows.names().size(); ++key) {
    const StepName name = step_name(rows.names()[key]);
    if (name == StepName::no || rows.key(key).count == 0) continue;
    candidates.emplace_back(name, key);
    if (name >= StepName::step) most = std::max(most, rows.key(key).count);
  }
  // The surest name wins, unless it is rare beside another good one.
  std::ranges::stable_sort(candidates, std::greater(), [&](const auto& candidate) {
    const std::size_t count = rows.key(candidate.second).count;
    return std::tuple(count * 2 >= most, candidate.first, count);
  });
  constexpr std::size_t most_spellings = 4;
  candidates.resize(std::min(candidates.size(), most_spellings));
  std::vector<KeyIndex> keys;
  for (const auto& [name, key] : candidates) {
    if (keys.empty() || (name >= StepName::step && !share_a_row(rows, keys[0], key))) {
      keys.push_back(key);
    }
  }
  return keys;
}

std::vector<KeyIndex> find_step_keys(const Rows& rows, const ForeignOptions& options) {
  const Source& source = rows.source();
  if (!options.step_key.empty()) {
    if (const auto key = find_name(rows.names(), options.step_key)) {
      return {static_cast<KeyIndex>(*key)};
    }
    source.fail(0, fmt::format("has no key {} for --step-key; it has {}", excerpt(options.step_key),
                               some_of(numeric_keys(rows))));
  }
  std::vector<KeyIndex> keys = guess_step_keys(rows);
  if (keys.empty()) {
    source.fail(0, fmt::format("no key is named like a step; choose one of {} with --step-key",
                               some_of(numeric_keys(rows))));
  }
  if (step_name(rows.names()[keys[0]]) == StepName::epoch) {
    for (const auto& row : rows.rows()) {
      if (is_step(rows.find(row, keys[0]).value_or(0))) continue;
      source.fail(row.line, "has a fraction of an epoch but no step; log one, or see --step-key");
    }
    source.warn(0,
                "no key is named like a step, so each epoch counts as one and only its last values "
                "are kept; see --step-key");
  }
  return keys;
}

// "rank" may as well be a matrix's. A process's is whole, starts at 0 and recurs.
bool holds_ranks(const Rows& rows, KeyIndex key) {
  std::set<double> seen;
  for (const auto& row : rows.rows()) {
    const auto value = rows.find(row, key);
    if (value && (!is_step(*value) || *value < 0 || *value > max_rank)) return false;
    if (value) seen.insert(*value);
  }
  return seen.contains(0) && seen.size() * 2 <= rows.key(key).count;
}

Axes find_axes(const Rows& rows, const ForeignOptions& options) {
  Axes axes{find_step_keys(rows, options), {}, {}};
  if (const auto epoch = find_name(rows.names(), "epoch")) axes.epoch = *epoch;
  for (const char* name : {"global_rank", "rank"}) {
    const auto key = find_name(rows.names(), name);
    if (!axes.rank && key && holds_ranks(rows, static_cast<KeyIndex>(*key))) axes.rank = *key;
  }
  return axes;
}

std::map<int, std::vector<Moment>> place_rows(const Rows& rows, const Axes& axes, bool console) {
  std::map<int, std::vector<Moment>> ranks;
  Recurring fractional;
  Recurring stepless;
  const std::string name = excerpt(rows.names()[axes.steps[0]]);
  for (const auto& row : rows.rows()) {
    std::optional<double> step;
    for (const KeyIndex key : axes.steps) step = step ? step : rows.find(row, key);
    if (!step) {
      if (!console) stepless.note(row.line, [&] { return "has no " + name + "; skipped"; });
    } else if (!is_step(*step)) {
      fractional.note(row.line, [&] {
        return fmt::format("{} is {}, not a whole number below 2^53; skipped", name, *step);
      });
    } else {
      const double stated = axes.rank ? rows.find(row, *axes.rank).value_or(0) : 0;
      ranks[row.rank.value_or(static_cast<int>(stated))].push_back(
          {.row = &row,
           .step = static_cast<std::int64_t>(*step),
           .epoch = axes.epoch ? rows.find(row, *axes.epoch) : std::nullopt});
    }
  }
  stepless.report(rows.source());
  fractional.report(rows.source());
  return ranks;
}

// The commonest key that is no bookkeeping. Its rows are those of the training loop itself.
std::optional<KeyIndex> leading_key(const Rows& rows, const Axes& axes,
                                    const std::vector<TimeName::Role>& roles) {
  std::optional<KeyIndex> leader;
  std::pair<bool, std::size_t> best;
  for (KeyIndex key = 0; key < roles.size(); ++key) {
    if (axes.is_step_key(key) || key == axes.rank) continue;
    const std::string& name = rows.names()[key];
    const std::size_t count = rows.key(key).count;
    const bool bookkeeping = roles[key] != TimeName::Role::none ||
                             step_name(name) != StepName::no || is_one_of(name, "attempt ranks");
    // A few evaluations do not lead a log whose training lines hold only a time.
    const std::pair merit(!bookkeeping && count * 4 >= rows.key(axes.steps[0]).count, count);
    if (merit > best) {
      best = merit;
      leader = key;
    }
  }
  return leader;
}

class SeriesBuilder {
 public:
  SeriesBuilder(const Rows& rows, const Axes& axes, const std::vector<TimeName::Role>& roles)
      : rows_(rows), axes_(axes), roles_(roles) {}

  // Takes moments in step order.
  void add(const Moment& moment) {
    for (const auto [key, value] : rows_.cells(*moment.row)) {
      if (axes_.is_step_key(key) || key == axes_.rank) continue;
      Series& series = series_[key];
      if (series.steps.empty() || series.steps.back() != moment.step) {
        series.steps.push_back(moment.step);
        series.values.push_back(value);
      } else if (!moment.late && !is_timestamp(key, value)) {
        if (moment.leads && !is_time(key) && rows_.names()[key] != "attempt" &&
            series.values.back() != value)
          note_repeat(moment, key);
        series.values.back() = value;
      }
    }
  }

  void finish(ForeignRank& rank, bool report) {
    for (auto& [key, series] : series_) {
      const std::string& name = rows_.names()[key];
      rank.series.emplace(name, std::move(series));
      const Unit unit = rows_.key(key).unit;
      if (unit.of == Unit::Of::time) rank.unit_s.emplace(name, unit.size);
    }
    if (report) repeats_.report(rows_.source());
  }

 private:
  // Time goes on between two rows of one step.
  bool is_time(KeyIndex key) const {
    return roles_[key] != TimeName::Role::none || rows_.key(key).unit.of == Unit::Of::time;
  }

  // A step ended when it was first logged. Its later rows come after an evaluation, say.
  bool is_timestamp(KeyIndex key, double value) const {
    return rows_.key(key).has_dates || roles_[key] == TimeName::Role::timestamp ||
           (roles_[key] == TimeName::Role::unclear && value > 1e9);
  }

  void note_repeat(const Moment& moment, KeyIndex key) {
    repeats_.note(moment.row->line, [&] {
      return fmt::format("{} has a second value at step {}; the last is kept",
                         excerpt(rows_.names()[key]), moment.step);
    });
  }

  const Rows& rows_;
  const Axes& axes_;
  const std::vector<TimeName::Role>& roles_;
  std::map<KeyIndex, Series> series_;
  Recurring repeats_;
};

}  // namespace

std::vector<ForeignRank> assemble(const Rows& rows, ForeignLog::Format format,
                                  const ForeignOptions& options) {
  const Axes axes = find_axes(rows, options);
  std::vector<TimeName::Role> roles;
  roles.reserve(rows.names().size());
  for (const std::string& name : rows.names()) roles.push_back(time_name(name).role);
  const auto leader = leading_key(rows, axes, roles);

  std::vector<ForeignRank> ranks;
  for (auto& [number, moments] : place_rows(rows, axes, format == ForeignLog::Format::console)) {
    for (Moment& moment : moments) moment.leads = leader && rows.find(*moment.row, *leader);
    // All ranks restart together, so one speaks for the rest.
    const Source source{rows.source().name, ranks.empty() ? rows.source().on_warning : Warn()};
    ForeignRank rank{.rank = number, .restarts = put_in_step_order(moments, source)};
    SeriesBuilder builder(rows, axes, roles);
    for (const Moment& moment : moments) builder.add(moment);
    builder.finish(rank, ranks.empty() && !rows.redraws);
    if (!rank.series.empty()) ranks.push_back(std::move(rank));
  }
  if (ranks.empty()) rows.source().fail(0, "no line has both a step and a value");
  return ranks;
}

}  // namespace stepwatch::detail::foreign
