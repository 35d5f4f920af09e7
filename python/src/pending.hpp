// Pending values that come from Python, or pass through it.
#pragma once

#include "interpreter.hpp"

namespace stepwatch::python {

/// A native pending value as a Python object, which has no methods.
struct PendingHandle {
  std::shared_ptr<Pending> pending;
};

/// From a PendingHandle, or an object with `ready()`, `value(index)` and `ready_at()`. From a list
/// of those it makes one that waits for all, and has no number.
std::shared_ptr<Pending> make_pending(nb::handle source);

}  // namespace stepwatch::python
