// Keeps torch.compile out of stepwatch.
//
// While a compiled function runs, Dynamo compiles every Python frame that starts, also from a
// native call. And where it meets one of nanobind's methods, it calls it without its object.
#pragma once

#include "interpreter.hpp"

namespace stepwatch::python {

/// Turns Dynamo off on this thread, as torch.compiler.disable does, but without importing it.
class Uncompiled {
 public:
  Uncompiled();
  Uncompiled(const Uncompiled&) = delete;
  Uncompiled& operator=(const Uncompiled&) = delete;
  ~Uncompiled();

  /// Whether this thread is inside one, so that whatever it compiles is stepwatch's own.
  static bool active();

 private:
  nb::handle switch_;
  nb::object hook_;  // Dynamo's, if it was on.
};

/// Adds `uncompiled(function)`: a method that Dynamo leaves to run as it is, inside an Uncompiled.
void bind_uncompiled(nb::module_& module);
/// Replaces the public methods and properties that nanobind made by ones that Dynamo can use.
void leave_methods_uncompiled(nb::handle type);

}  // namespace stepwatch::python
