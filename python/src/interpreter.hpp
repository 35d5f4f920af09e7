// Safe use of the interpreter from stepwatch's threads, up to and past its exit.
//
// Python ends a thread that asks for its lock during finalisation by unwinding the thread's stack,
// which aborts the process if that stack is C++. Here such a thread sleeps until the process ends.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <memory>
#include <span>

#include "recorder/engine.hpp"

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

/// Releases the interpreter's lock, which this thread holds.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// For a pending value: takes the lock, and keeps it until the poll ends. Each taking can cost the
/// switch interval, so one for each call would fall behind a trainer that is busy in Python.
void lock_for_poll();
/// Gives it back early, before a call that may block.
void unlock_for_poll();

/// A reference that any thread may drop.
using Shared = std::shared_ptr<PyObject>;
Shared share(nb::handle object);

/// Calls with the lock held. An exception comes back as nb::python_error.
nb::object call(nb::handle function, std::initializer_list<nb::handle> arguments = {});
nb::object call(nb::handle function, std::span<const nb::handle> arguments);
/// A vectorcall. It returns null, with the error set, if the function raises.
PyObject* pass_on(nb::handle function, PyObject* const* objects, std::size_t flagged_count,
                  PyObject* names);
/// With a tuple of arguments, and a dict of keywords or null.
nb::object call_with(nb::handle function, nb::handle arguments, nb::handle keywords);
/// Calls a method of the first argument.
nb::object call_method(nb::handle name, std::initializer_list<nb::handle> arguments);
/// The name of an attribute or method, made once and kept for ever.
nb::handle interned(const char* name);

/// An exception's type and message.
std::string describe(const nb::python_error& error);
/// Calls a method, or with a null `name` the object itself, for code that knows nothing of Python.
/// An exception comes back as std::runtime_error.
nb::object call_plainly(const Shared& object, const char* name,
                        std::initializer_list<nb::handle> arguments = {});
/// Raises the exception on the main thread, once the native call in progress has returned.
void raise_later(const nb::python_error& error);

/// Sets Python's error for the C++ exception being handled.
void raise_current();

detail::Hooks interpreter_hooks();

}  // namespace stepwatch::python
