#include "interpreter.hpp"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <exception>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "support/text.hpp"

namespace stepwatch::python {
namespace {

// `call` is a function of Python's C API, so it is only ever unwound to end the thread.
template <class Call>
auto or_sleep_for_ever(Call call) {
  struct Trap {
    bool returned = false;
    ~Trap() {
      while (!returned) ::pause();
    }
  } trap;
  const auto result = call();
  trap.returned = true;
  return result;
}

template <class Call>
nb::object result_of(Call call) {
  PyObject* result = or_sleep_for_ever(call);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object vectorcall(decltype(&PyObject_VectorcallMethod) call, nb::handle target,
                      std::span<const nb::handle> arguments) {
  static_assert(sizeof(nb::handle) == sizeof(PyObject*));
  return result_of([&] {
    return call(target.ptr(), reinterpret_cast<PyObject* const*>(arguments.data()),
                arguments.size(), nullptr);
  });
}

thread_local std::optional<Locked> poll_lock;
thread_local bool calls_pending_values = false;

// A thread that is left behind inside JAX or torch asks for the lock from their frames, which may
// not be unwound. That ends in std::terminate before `or_sleep_for_ever` has a say.
void let_left_threads_sleep() {
  static const std::terminate_handler previous = std::set_terminate([] {
    while (calls_pending_values && Py_IsInitialized() == 0) ::pause();
    if (previous != nullptr) previous();
    std::abort();
  });
}

int raise_again(void* error) {
  const nb::object owned = nb::steal(static_cast<PyObject*>(error));
  PyErr_SetObject(owned.type().ptr(), owned.ptr());
  return -1;
}

void set_error(PyObject* type, const std::exception& error) {
  PyErr_SetString(type, detail::printable(error.what()).c_str());
}

}  // namespace

Locked::Locked()
    : state_(or_sleep_for_ever([] {
        while (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) ::pause();
        return PyGILState_Ensure();
      })) {}

Unlocked::~Unlocked() {
  or_sleep_for_ever([this] {
    PyEval_RestoreThread(state_);
    return true;
  });
}

void lock_for_poll() {
  if (!poll_lock) poll_lock.emplace();
}

void unlock_for_poll() { poll_lock.reset(); }

Shared share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            const Locked locked;
            or_sleep_for_ever([held] {
              Py_DECREF(held);
              return true;
            });
          }};
}

nb::object call(nb::handle function, std::span<const nb::handle> arguments) {
  return vectorcall(PyObject_Vectorcall, function, arguments);
}

nb::object call(nb::handle function, std::initializer_list<nb::handle> arguments) {
  return vectorcall(PyObject_Vectorcall, function, arguments);
}

PyObject* pass_on(nb::handle function, PyObject* const* objects, std::size_t flagged_count,
                  PyObject* names) {
  return or_sleep_for_ever(
      [&] { return PyObject_Vectorcall(function.ptr(), objects, flagged_count, names); });
}

nb::object call_with(nb::handle function, nb::handle arguments, nb::handle keywords) {
  return result_of([&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); });
}

nb::object call_method(nb::handle name, std::initializer_list<nb::handle> arguments) {
  return vectorcall(PyObject_VectorcallMethod, name, arguments);
}

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

std::string describe(const nb::python_error& error) {
  const nb::object text = nb::steal(PyObject_Str(error.value().ptr()));
  const char* cause = text.is_valid() ? PyUnicode_AsUTF8(text.ptr()) : nullptr;
  PyErr_Clear();
  // torch follows a device's error with lines of advice on debugging.
  const std::string_view lines = cause != nullptr ? cause : "";
  return std::string(Py_TYPE(error.value().ptr())->tp_name) + ": " +
         std::string(lines.substr(0, lines.find('\n')));
}

nb::object call_plainly(const Shared& object, const char* name,
                        std::initializer_list<nb::handle> arguments) {
  try {
    const nb::handle target(object.get());
    return call(name != nullptr ? nb::getattr(target, name) : nb::borrow(target), arguments);
  } catch (const nb::python_error& error) {
    throw std::runtime_error(describe(error));
  }
}

void raise_later(const nb::python_error& error) {
  Py_AddPendingCall(raise_again, nb::handle(error.value()).inc_ref().ptr());
}

void raise_current() {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    set_error(error.type() == nb::exception_type::type_error ? PyExc_TypeError : PyExc_ValueError,
              error);
  } catch (const std::system_error& error) {
    const nb::object arguments =
        nb::make_tuple(error.code().value(), detail::printable(error.what()));
    PyErr_SetObject(PyExc_OSError, arguments.ptr());
  } catch (const std::invalid_argument& error) {
    set_error(PyExc_ValueError, error);
  } catch (const detail::ReadError& error) {
    set_error(PyExc_ValueError, error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(PyExc_RuntimeError, error);
  }
}

detail::Hooks interpreter_hooks() {
  return {.around_polling =
              [](const auto& run) {
                // Keeps one thread state for all polls; making one costs more than a poll.
                const Locked locked;
                const Unlocked unlocked;
                calls_pending_values = true;
                run();
              },
          .around_poll =
              [](const auto& poll) {
                const detail::AtScopeEnd unlock(unlock_for_poll);
                poll();
              },
          .around_wait =
              [](const auto& wait) {
                const Unlocked unlocked;
                wait();
              },
          // The signal's exception stays set, and is raised once the call has tidied up.
          .interrupted =
              [] {
                const Locked locked;
                return PyErr_CheckSignals() != 0;
              },
          .on_thread_left = let_left_threads_sleep};
}

}  // namespace stepwatch::python
