// What the adapters to object stores need of the core.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "journal/journal_format.hpp"
#include "run.hpp"
#include "support/credentials.hpp"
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

}  // namespace

void bind_storage(nb::module_& module) {
  module.def("frame_ends", frame_ends);
  module.def("event_ends", event_ends);
  module.def("without_credentials", detail::without_credentials);
}

}  // namespace stepwatch::python
