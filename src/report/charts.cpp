#include "report/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "run_data/curves.hpp"
#include "support/json_writer.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t chart_buckets = 600;
constexpr std::size_t most_lines = 5;
constexpr std::size_t most_other_charts = 12;
constexpr std::size_t most_heat_rows = 64;
constexpr std::size_t most_heat_layers = 8;

void write_rounded(JsonWriter& json, double value) {
  json.raw(std::isfinite(value) ? fmt::format("{:.5g}", value) : "null");
}

struct NamedSeries {
  std::string name;
  const Series* series;
};

void write_chart(JsonWriter& json, std::string_view title, std::string_view unit,
                 std::vector<NamedSeries> lines) {
  std::erase_if(lines, [](const NamedSeries& line) {
    return std::ranges::none_of(line.series->values,
                                [](double value) { return std::isfinite(value); });
  });
  if (lines.empty()) return;
  lines.resize(std::min(lines.size(), most_lines));
  json.object([&] {
    json.field("title", title);
    json.field("unit", unit);
    json.key("lines").array([&] {
      for (const NamedSeries& line : lines) {
        const Series points = downsampled(*line.series, chart_buckets);
        json.object([&] {
          json.field("name", line.name);
          json.list("steps", points.steps);
          json.key("values").array([&] {
            for (const double value : points.values) write_rounded(json, value);
          });
        });
      }
    });
  });
}

Series series_of(const StepTable& table, const auto& value_of) {
  BoundedCurve curve;
  for (const Row& row : table.rows) curve.add(row.step, value_of(row));
  return curve.take();
}

void write_charts(JsonWriter& json, const RunData& run) {
  const Series times = series_of(run.by_step, [](const Row& row) { return row.time_s; });
  write_chart(json, "Step time", "seconds", {{"step time", &times}});
  std::vector<std::string> others = run.curves_named("");
  for (const auto& [title, word] : {std::pair("Loss", "loss"), {"Bits per byte", "bpb"}}) {
    std::vector<NamedSeries> lines;
    for (const std::string& name : run.curves_named(word)) {
      lines.push_back({name, &run.curves.at(name)});
      std::erase(others, name);
    }
    write_chart(json, title, "number", std::move(lines));
  }
  const Series rates = series_of(run.counted(), [](const Row& row) {
    return row.batch > 0 ? row.batch / row.time_s : std::nan("");
  });
  write_chart(json, "Throughput", "count", {{run.counted().unit + "/s", &rates}});
  others.resize(std::min(others.size(), most_other_charts));
  for (const std::string& name : others)
    write_chart(json, name, "number", {{name, &run.curves.at(name)}});
}

std::string layer_name(const StepTable& table, const Column& column) {
  switch (column.kind) {
    case Column::Kind::data:
      return "data stall";
    case Column::Kind::own:
      return table.find_phase("sync") != nullptr ? "step less sync" : "step";
    case Column::Kind::load:
      return "load";
    default:
      return column.name;
  }
}

// The first layer is the one that shows the first finding.
std::vector<const Column*> heat_layers(const Report& report) {
  std::vector<const Column*> layers;
  for (const Column& column : report.run.across_ranks().columns) layers.push_back(&column);
  const Finding first = report.findings.empty() ? Finding() : report.findings.front();
  std::ranges::stable_sort(layers, std::greater(), [&](const Column* column) {
    using enum Column::Kind;
    const bool shows = column->is_phase()     ? column->name == first.phase
                       : column->kind == load ? first.kind == "imbalance"
                                              : first.kind.ends_with(column->name);
    return std::pair(shows, column->kind == own);
  });
  layers.resize(std::min(layers.size(), most_heat_layers));
  return layers;
}

// The highest mean per step among some ranks in one bin, so that one slow rank shows among many.
double heat_of(const StepTable& table, const Column& column, std::size_t first, std::size_t last,
               std::size_t bin) {
  double highest = std::nan("");
  for (std::size_t rank = first; rank < std::min(last, table.rank_steps.size()); ++rank) {
    const std::vector<float>& steps = table.rank_steps[rank].bins;
    const std::vector<float>& sums = column.ranks[rank].bins;
    if (steps.empty() || steps[bin] == 0) continue;
    highest = std::fmax(highest, sums.empty() ? 0 : sums[bin] / steps[bin]);
  }
  return highest;
}

void write_heat(JsonWriter& json, const Report& report) {
  const StepTable& table = report.run.across_ranks();
  const std::size_t ranks = table.rank_steps.size();
  const std::size_t group = (ranks + most_heat_rows - 1) / most_heat_rows;
  std::vector<std::size_t> bins;
  for (const Row& row : table.rows) {
    const auto bin = static_cast<std::size_t>(
        std::max<std::int64_t>(row.step - table.first_bin_step, 0) / table.steps_per_bin);
    if (bins.empty() || bins.back() != bin) bins.push_back(bin);
  }
  json.field("ranks", ranks);
  json.field("group", group);
  json.field("first_step", table.rows.front().first_step());
  json.key("last_steps").array([&] {
    for (const std::size_t bin : bins) {
      const std::int64_t end =
          table.first_bin_step + static_cast<std::int64_t>(bin + 1) * table.steps_per_bin;
      json.value((std::ranges::lower_bound(table.rows.begin() + 1, table.rows.end(), end, {},
                                           &Row::step))[-1]
                     .step);
    }
  });
  json.key("layers").array([&] {
    for (const Column* column : heat_layers(report)) {
      json.object([&] {
        json.field("name", layer_name(table, *column));
        json.field("unit", column->kind == Column::Kind::load ? "count" : "seconds");
        json.key("cells").array([&] {
          for (std::size_t first = 0; first < ranks; first += group) {
            for (const std::size_t bin : bins)
              write_rounded(json, heat_of(table, *column, first, first + group, bin));
          }
        });
      });
    }
  });
}

}  // namespace

Series downsampled(const Series& series, std::size_t buckets) {
  Series points = series;
  const std::size_t size = series.values.size();
  thin(points, 0, size <= 2 * buckets ? 1 : (size - 1) / buckets + 1);
  return points;
}

std::string charts_json(const Report& report) {
  std::string out;
  JsonWriter json(out);
  json.object([&] {
    json.key("charts").array([&] { write_charts(json, report.run); });
    json.key("marks").array([&] {
      for (const Finding& finding : report.findings) {
        json.object([&] {
          json.field("kind", finding.kind);
          json.list("steps", finding.marks);
        });
      }
    });
    const StepTable& table = report.run.across_ranks();
    if (!table.columns.empty() && !table.rows.empty())
      json.key("heat").object([&] { write_heat(json, report); });
  });
  return out;
}

}  // namespace stepwatch::detail
