#include "module_slot.hpp"

#include <frameobject.h>

#include <algorithm>
#include <array>

#include "run.hpp"

namespace stepwatch::python {
namespace {

// A process has one, which is never freed.
struct Slot {
  nb::handle name = interned("_compiled_call_impl");
  nb::handle caller;
  nb::handle hook;
  std::function<bool(nb::handle)> wants;
  // `__call__` looks the name up to test it, and again to call it. These frames are between the
  // two, so they must get the hook again, whatever another thread has done meanwhile.
  std::vector<nb::object> promised;
};
Slot* slot = nullptr;

// What `Module.compile` has stored, or null.
nb::object compiled_call_of(nb::handle module) {
  const nb::object attributes = nb::steal(PyObject_GenericGetDict(module.ptr(), nullptr));
  if (!attributes.is_valid()) throw nb::python_error();
  PyObject* own = PyDict_GetItem(attributes.ptr(), slot->name.ptr());
  return nb::borrow(own == Py_None ? nullptr : own);
}

bool shows_hook(nb::handle module) {
  if (!slot->promised.empty()) {
    const auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
    if (std::erase_if(slot->promised, [&](auto& each) { return each.ptr() == frame; }) > 0)
      return true;
  }
  if (!slot->wants(module)) return false;
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return false;
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (!code.is(slot->caller)) return false;
  slot->promised.push_back(nb::borrow(reinterpret_cast<PyObject*>(frame)));
  return true;
}

PyObject* get_slot(PyObject* /*self*/, PyObject* module, PyObject* /*type*/) {
  if (module == nullptr || module == Py_None) Py_RETURN_NONE;
  return guarded([&] {
    if (shows_hook(module)) return PyMethod_New(slot->hook.ptr(), module);
    nb::object own = compiled_call_of(module);
    return own.is_valid() ? own.release().ptr() : Py_NewRef(Py_None);
  });
}

int set_slot(PyObject* /*self*/, PyObject* module, PyObject* value) {
  const nb::object attributes = nb::steal(PyObject_GenericGetDict(module, nullptr));
  if (!attributes.is_valid()) return -1;
  if (value != nullptr) return PyDict_SetItem(attributes.ptr(), slot->name.ptr(), value);
  if (PyDict_DelItem(attributes.ptr(), slot->name.ptr()) == 0) return 0;
  PyErr_SetObject(PyExc_AttributeError, slot->name.ptr());
  return -1;
}

}  // namespace

nb::object make_module_slot(nb::handle caller, std::function<bool(nb::handle)> wants,
                            std::function<PyObject*(nb::handle, const Call&)> body) {
  static std::array methods = {PyType_Slot{Py_tp_descr_get, reinterpret_cast<void*>(get_slot)},
                               PyType_Slot{Py_tp_descr_set, reinterpret_cast<void*>(set_slot)},
                               PyType_Slot{}};
  static PyType_Spec spec{"stepwatch._core.ModuleSlot", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT,
                          methods.data()};
  nb::object hook = make_hook(nb::none(), [body = std::move(body)](const Call& bound) {
    static const nb::handle plain_call = interned("_call_impl");
    const nb::handle module = bound.objects[0];
    nb::object function = compiled_call_of(module);
    if (!function.is_valid()) function = nb::getattr(module, plain_call);
    return body(module, {function, bound.objects + 1, bound.positional() - 1, bound.names});
  });
  slot = new Slot{.caller = caller.inc_ref(),
                  .hook = hook.release(),
                  .wants = std::move(wants),
                  .promised = {}};
  const nb::object type = nb::steal(PyType_FromSpec(&spec));
  if (!type.is_valid()) throw nb::python_error();
  return type();
}

}  // namespace stepwatch::python
