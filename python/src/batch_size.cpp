#include "batch_size.hpp"

#include <bit>

#include "tensor_facts.hpp"
#include "uncompiled.hpp"

namespace stepwatch::python {
namespace {

constexpr int enough_agreements = 3;
constexpr std::size_t deepest = 3;
constexpr Py_ssize_t most_fields = 16;

bool is_sequence(nb::handle node) { return PyList_Check(node.ptr()) || PyTuple_Check(node.ptr()); }

// These read a container's memory, so no method of a subclass runs.
Py_ssize_t size_of(nb::handle node) {
  if (PyDict_Check(node.ptr())) return PyDict_GET_SIZE(node.ptr());
  return is_sequence(node) ? Py_SIZE(node.ptr()) : 0;
}

nb::handle field_of(nb::handle node, Py_ssize_t index) {
  if (is_sequence(node)) return PySequence_Fast_GET_ITEM(node.ptr(), index);
  PyObject* value = nullptr;
  for (Py_ssize_t place = 0; index >= 0; --index) PyDict_Next(node.ptr(), &place, nullptr, &value);
  return value;
}

std::optional<std::int64_t> length_of(nb::handle node) {
  if (is_sequence(node)) return size_of(node);
  const auto shape = shape_of(node);
  return shape && shape->dimensions > 0 ? std::optional(shape->rows) : std::nullopt;
}

}  // namespace

// A field's length is preferred to that of the list around it, which may be the number of fields.
bool BatchSize::find(nb::handle node, std::int64_t length, Path& path) {
  const Py_ssize_t size = size_of(node);
  for (Py_ssize_t i = 0;
       path.size() < deepest && size <= 4 * most_fields && i < std::min(size, most_fields); ++i) {
    path.push_back({Py_TYPE(node.ptr()), size, i});
    if (find(field_of(node, i), length, path)) return true;
    path.pop_back();
  }
  return length_of(node) == length;
}

nb::handle BatchSize::follow(nb::handle batch) const {
  for (const Turn& turn : path_) {
    if (Py_TYPE(batch.ptr()) != turn.type || size_of(batch) != turn.size) return {};
    batch = field_of(batch, turn.index);
  }
  return batch;
}

std::optional<std::int64_t> BatchSize::of(nb::handle batch, nb::handle count) {
  if (agreements_ >= enough_agreements) {
    const nb::handle field = follow(batch);
    if (const auto length = field.is_valid() ? length_of(field) : std::nullopt) return length;
  }
  // Batches whose size cannot be told are asked about ever more rarely.
  ++unknown_in_a_row_;
  if (unknown_in_a_row_ > 2 * enough_agreements &&
      !std::has_single_bit<std::uint64_t>(unknown_in_a_row_))
    return std::nullopt;
  const Uncompiled uncompiled;
  const nb::object answer = call(count, {batch});
  if (answer.is_none()) return std::nullopt;
  unknown_in_a_row_ = 0;
  const auto samples = nb::cast<std::int64_t>(answer);
  Path path;
  const bool is_found = find(batch, samples, path);
  agreements_ = !is_found ? 0 : path == path_ ? agreements_ + 1 : 1;
  path_ = std::move(path);
  return samples;
}

}  // namespace stepwatch::python
