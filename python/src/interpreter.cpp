#include "interpreter.hpp"

#include <nanobind/stl/string.h>
#include <unistd.h>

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

class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    or_sleep_for_ever([this] {
      PyEval_RestoreThread(state_);
      return true;
    });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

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

nb::object call(nb::handle function, std::initializer_list<nb::handle> arguments) {
  static_assert(sizeof(nb::handle) == sizeof(PyObject*));
  PyObject* result = or_sleep_for_ever([&] {
    return PyObject_Vectorcall(function.ptr(),
                               reinterpret_cast<PyObject* const*>(arguments.begin()),
                               arguments.size(), nullptr);
  });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object call_plainly(const Shared& object, const char* name,
                        std::initializer_list<nb::handle> arguments, bool on_trainer) {
  try {
    const nb::handle target(object.get());
    return call(name != nullptr ? nb::getattr(target, name) : nb::borrow(target), arguments);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) && on_trainer) {
      Py_AddPendingCall(raise_again, nb::handle(error.value()).inc_ref().ptr());
      return nb::none();
    }
    const nb::object text = nb::steal(PyObject_Str(error.value().ptr()));
    const char* cause = text.is_valid() ? PyUnicode_AsUTF8(text.ptr()) : nullptr;
    PyErr_Clear();
    throw std::runtime_error(std::string(Py_TYPE(error.value().ptr())->tp_name) + ": " +
                             (cause != nullptr ? cause : ""));
  }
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
                run();
              },
          .around_poll =
              [](const auto& poll) {
                const Locked locked;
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
              }};
}

}  // namespace stepwatch::python
