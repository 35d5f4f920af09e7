// A batch's number of samples, in a time that does not depend on what else the batch holds.
#pragma once

#include <optional>
#include <vector>

#include "interpreter.hpp"

namespace stepwatch::python {

/// Python counts the first batches. Once the length of one field has given the same answer a few
/// times, only that length is read, for as long as the containers around the field keep their form.
class BatchSize {
 public:
  /// `count` takes a batch, and returns an int or None.
  std::optional<std::int64_t> of(nb::handle batch, nb::handle count);

 private:
  struct Turn {
    PyTypeObject* type;  // Only compared.
    Py_ssize_t size;
    Py_ssize_t index;
    bool operator==(const Turn&) const = default;
  };
  using Path = std::vector<Turn>;

  static bool find(nb::handle node, std::int64_t length, Path& path);
  nb::handle follow(nb::handle batch) const;

  Path path_;
  int agreements_ = 0;
  std::int64_t unknown_in_a_row_ = 0;
};

}  // namespace stepwatch::python
