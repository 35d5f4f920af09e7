// Safe use of the interpreter from stepwatch's threads, up to and past its exit.
//
// Python ends a thread that asks for its lock during finalisation by unwinding the thread's stack,
// which aborts the process if that stack is C++. Here such a thread sleeps until the process ends.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <memory>

#include "record/engine.hpp"

namespace stepwatch::python {

namespace nb = nanobind;

/// Holds the interpreter's lock. Any thread may make one, also if it holds the lock already.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// A reference that any thread may drop.
using Shared = std::shared_ptr<PyObject>;
Shared share(nb::handle object);

/// Calls with the lock held. An exception comes back as nb::python_error.
nb::object call(nb::handle function, std::initializer_list<nb::handle> arguments = {});

/// Calls a method, or with a null `name` the object itself, for code that knows nothing of Python.
/// An exception comes back as std::runtime_error.
/// `on_trainer`: a signal handler's KeyboardInterrupt or SystemExit is not the callee's fault. It
/// is raised again once the native call has returned, and the result is None.
nb::object call_plainly(const Shared& object, const char* name,
                        std::initializer_list<nb::handle> arguments = {}, bool on_trainer = false);

/// Sets Python's error for the C++ exception being handled.
void raise_current();

detail::Hooks interpreter_hooks();

}  // namespace stepwatch::python
