// What the adapters to object stores need of the core.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "journal/journal_format.hpp"
#include "journal/resume.hpp"
#include "journal/stored_objects.hpp"
#include "run.hpp"
#include "storage/excerpt.hpp"
#include "storage/merge_plan.hpp"
#include "tensorboard/tfrecord.hpp"

namespace stepwatch::python {
namespace {

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<std::uint64_t> frame_ends(const nb::bytes& bytes) {
  std::vector<std::uint64_t> ends;
  detail::FrameReader reader(detail::memory_source(view_of(bytes)), detail::journal_format);
  while (reader.next()) ends.push_back(reader.offset());
  return ends;
}

std::vector<std::uint64_t> event_ends(const nb::bytes& bytes) {
  std::vector<std::uint64_t> ends;
  for (std::size_t end = 0;;) {
    const auto record = detail::parse_tfrecord(view_of(bytes).substr(end), bytes.size());
    using Status = detail::TfRecord::Status;
    if (record.status != Status::whole && record.status != Status::bad_payload) return ends;
    end += record.size_bytes;
    ends.push_back(end);
  }
}

detail::Excerpt excerpt(const std::vector<std::uint64_t>& object_ends, nb::handle read,
                        std::int64_t step) {
  const auto read_range = [&](std::uint64_t start, std::uint64_t end) {
    return std::string(view_of(nb::cast<nb::bytes>(call(read, {nb::int_(start), nb::int_(end)}))));
  };
  return detail::excerpt_for_resume(object_ends, read_range, step);
}

bool has_totals(const std::filesystem::path& dir, std::int64_t step,
                std::optional<std::int64_t> origin) {
  const Unlocked unlocked;
  return detail::state_from_journals(dir, step, origin).resume.train_ns.has_value();
}

}  // namespace

void bind_storage(nb::module_& module) {
  using detail::Excerpt;
  nb::class_<Excerpt>(module, "Excerpt")
      .def_prop_ro(
          "bytes",
          [](const Excerpt& self) { return nb::bytes(self.bytes.data(), self.bytes.size()); })
      .def_ro("start_unix_s", &Excerpt::start_unix_s)
      .def_ro("from_step", &Excerpt::from_step)
      .def_ro("last_step", &Excerpt::last_step);
  using detail::StoredObject;
  nb::class_<StoredObject>(module, "StoredObject")
      .def_ro("key", &StoredObject::key)
      .def_ro("stem", &StoredObject::stem)
      .def_ro("file_id", &StoredObject::file_id)
      .def_ro("start", &StoredObject::start)
      .def_ro("end", &StoredObject::end);
  module.def("parse_object_key", detail::parse_object_key);
  module.def("stored_files", detail::stored_files);
  module.def("unbroken_count", detail::unbroken_count);
  module.def("excerpt", excerpt);
  module.def("has_totals", has_totals, nb::arg("dir"), nb::arg("step"), nb::arg("origin").none());
  module.def("objects_to_merge", [](const std::vector<int>& writes, std::int64_t uploads) {
    return detail::objects_to_merge(writes, uploads);
  });
  module.def("frame_ends", frame_ends);
  module.def("event_ends", event_ends);
}

}  // namespace stepwatch::python
