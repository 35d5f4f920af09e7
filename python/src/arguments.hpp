// Keyword arguments as Values. Plain numbers are read here; anything else goes to the adapter.
#pragma once

#include <string>
#include <vector>

#include "interpreter.hpp"

namespace stepwatch::python {

class Arguments {
 public:
  /// `adapter(names, objects)` returns, for each object, None, a number or (pending, index).
  /// With `logged`, no name is built in.
  Arguments(nb::handle adapter, bool logged) : adapter_(adapter), logged_(logged) {}

  /// From a vectorcall, which must have keywords only.
  void take_keywords(PyObject* const* objects, Py_ssize_t positional, PyObject* names);
  void take_mapping(nb::handle mapping, std::string_view prefix, int depth);
  /// Call it once all are taken.
  void adapt() {
    if (!later_.empty()) adapt_later();
  }

  const Values& values() const { return values_; }
  std::span<const Extra> extras() const {
    return many_.empty() ? std::span<const Extra>(few_).first(count_) : many_;
  }

 private:
  // Where a value goes: a built-in one by its key, else extra number `target - first_extra`.
  struct Later {
    std::size_t target;
    std::string_view name;
    nb::object object;
  };

  void take(std::string_view name, nb::handle object, int depth);
  void take_step(nb::handle number);
  std::size_t add_extra(std::string_view name);
  Value& value_at(std::size_t target);
  void adapt_later();

  nb::handle adapter_;
  bool logged_;
  Values values_;
  std::array<Extra, 6> few_;  // So that a usual call allocates nothing.
  std::vector<Extra> many_;
  std::size_t count_ = 0;
  std::vector<Later> later_;
  std::vector<std::unique_ptr<std::string>> paths_;  // The names of nested values.
};

std::string_view text_of(nb::handle text);

}  // namespace stepwatch::python
