// Reading a run back: its curves, its table and its report.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "adapters.hpp"
#include "export/columns.hpp"
#include "report/report_html.hpp"
#include "report/report_json.hpp"
#include "run.hpp"
#include "run_data/page_curves.hpp"
#include "support/host.hpp"
#include "support/text.hpp"

namespace stepwatch::python {
namespace {

using WantedKeys = std::optional<std::set<std::string>>;

detail::Warn warn_or_print(nb::handle on_warning) {
  const detail::Warn warn = make_warn(on_warning);
  return warn ? warn : detail::print_warning;
}

// Calls `read(keys, warn)` without the GIL.
auto read_keys(const WantedKeys& wanted, nb::handle on_warning, const auto& read) {
  const detail::Warn warn = warn_or_print(on_warning);
  const auto keys = wanted ? detail::KeyChoice(*wanted) : detail::KeyChoice();
  decltype(read(keys, warn)) result;
  try {
    interpreter_hooks().around_wait([&] { result = read(keys, warn); });
  } catch (const detail::UnknownKey& error) {
    throw nb::key_error(error.what());
  } catch (const detail::TableTooLarge& error) {
    PyErr_SetString(PyExc_MemoryError, detail::printable(error.what()).c_str());
    throw nb::python_error();
  }
  return result;
}

nb::object key_name(const std::string& key) {
  return nb::steal(PyUnicode_DecodeUTF8(key.data(), std::ssize(key), "replace"));
}

nb::dict load_lists(const std::filesystem::path& path, const WantedKeys& wanted,
                    nb::handle on_warning) {
  auto curves = read_keys(wanted, on_warning, [&](const auto& keys, const auto& warn) {
    return detail::load_curves(path, keys, warn);
  });
  // Keys that were logged together get lists of the same int objects.
  constexpr std::size_t most_shared = 8;
  std::vector<std::pair<std::vector<std::int64_t>, nb::object>> shared;
  nb::dict dict;
  for (auto& [key, each] : curves) {
    Series series = std::move(each);
    const auto same = std::ranges::find_if(
        shared, [&](const auto& other) { return other.first == series.steps; });
    const nb::object steps =
        same != shared.end() ? same->second.attr("copy")() : nb::cast(series.steps);
    if (same == shared.end()) {
      if (shared.size() == most_shared) shared.erase(shared.begin());
      shared.emplace_back(std::move(series.steps), steps);
    }
    dict[key_name(key)] = nb::make_tuple(steps, series.values);
  }
  return dict;
}

// `array_type` is array.array or a subclass. Each column is freed as soon as it has been copied.
nb::dict load_table(const std::filesystem::path& path, const WantedKeys& wanted, bool per_step,
                    nb::handle on_warning, nb::handle array_type) {
  auto columns = read_keys(wanted, on_warning, [&](const auto& keys, const auto& warn) {
    return detail::read_columns(path, keys, per_step, warn);
  });
  const auto to_array = [&]<class T>(std::vector<T> values) {
    nb::object array = array_type(std::is_integral_v<T> ? "q" : "d");
    if (values.empty()) return array;
    array.attr("frombytes")(nb::steal(PyMemoryView_FromMemory(
        reinterpret_cast<char*>(values.data()), std::ssize(values) * 8, PyBUF_READ)));
    return array;
  };
  nb::dict dict;
  dict["step"] = to_array(std::move(columns.steps));
  if (columns.ranks) dict["rank"] = to_array(std::move(*columns.ranks));
  for (auto& [key, values] : columns.values) dict[key_name(key)] = to_array(std::move(values));
  return dict;
}

// As JSON, or as a page that calls the run `title`.
std::string report_as_text(const std::filesystem::path& path, nb::handle on_warning, bool is_copy,
                           const std::optional<std::string>& title) {
  const detail::Warn warn = warn_or_print(on_warning);
  std::string text;
  interpreter_hooks().around_wait([&] {
    detail::Report report = detail::read_report(path, {warn}, {detail::unix_now_s(), is_copy});
    if (title) {
      detail::add_page_curves(report.run);
      report.run.path = *title;
    }
    text = title ? report_html(report) : report_json(report);
  });
  return text;
}

}  // namespace

void bind_reading(nb::module_& module) {
  using namespace nb::literals;
  module.def("load", load_lists, "path"_a, "keys"_a.none(), "on_warning"_a.none());
  module.def("table", load_table, "path"_a, "keys"_a.none(), "per_step"_a, "on_warning"_a.none(),
             "array_type"_a);
  module.def("report", report_as_text, "path"_a, "on_warning"_a.none(), "is_copy"_a,
             "title"_a.none());
}

}  // namespace stepwatch::python
