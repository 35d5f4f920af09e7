#include "uncompiled.hpp"

#include <array>

#include "run.hpp"

namespace stepwatch::python {
namespace {

thread_local int uncompiled_depth = 0;

// Dynamo's switch, if it may be on. It is private; without it nothing is turned off.
nb::handle dynamo_switch() {
  static const nb::handle dynamo = interned("torch._dynamo");
  static nb::handle found;
  // Dynamo works by replacing the interpreter's function that runs frames, so this is a quick no.
  if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) == _PyEval_EvalFrameDefault)
    return {};
  if (Py_IsInitialized() == 0) return {};  // A run may be collected after the modules have gone.
  if (found.is_valid() || PyDict_GetItem(PyImport_GetModuleDict(), dynamo.ptr()) == nullptr)
    return found;
  nb::object target = nb::borrow(PyDict_GetItemString(PyImport_GetModuleDict(), "torch"));
  for (const char* name : {"_C", "_dynamo", "eval_frame", "set_eval_frame"})
    target = target.is_valid() ? nb::getattr(target, name, nb::none()) : nb::none();
  return found = target.release();
}

struct UncompiledFunction {
  nb::object function;
};

PyObject* call_uncompiled(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return guarded([&] {
    const Uncompiled uncompiled;
    return call_with(native<UncompiledFunction>(self).function, arguments, keywords)
        .release()
        .ptr();
  });
}

// With this, help() lists it among the methods.
PyObject* bind_to(PyObject* self, PyObject* object, PyObject* /*type*/) {
  return object == nullptr ? Py_NewRef(self) : PyMethod_New(self, object);
}

// Dynamo knows how to bind an instancemethod, since pybind11's methods are such.
nb::object make_uncompiled(nb::handle function) {
  const nb::object wrapper = nb::cast(UncompiledFunction{nb::borrow(function)});
  nb::module_::import_("functools").attr("update_wrapper")(wrapper, function);
  return nb::steal(PyInstanceMethod_New(wrapper.ptr()));
}

PyObject* get_property(PyObject* object, void* property) {
  auto* const descriptor = static_cast<PyObject*>(property);
  return Py_TYPE(descriptor)->tp_descr_get(descriptor, object, nullptr);
}

int set_property(PyObject* object, PyObject* value, void* property) {
  auto* const descriptor = static_cast<PyObject*>(property);
  return Py_TYPE(descriptor)->tp_descr_set(descriptor, object, value);
}

// Older releases of Dynamo take a property's getter for a Python function, and fail. They leave the
// attribute of a C type alone. All that this uses lives as long as the class.
nb::object as_c_attribute(nb::handle type, nb::handle name, nb::handle property) {
  nb::object doc = property.attr("__doc__");
  auto* const definition = new PyGetSetDef{
      PyUnicode_AsUTF8(name.inc_ref().ptr()), get_property, set_property,
      doc.is_none() ? nullptr : PyUnicode_AsUTF8(doc.release().ptr()), property.inc_ref().ptr()};
  return nb::steal(PyDescr_NewGetSet(reinterpret_cast<PyTypeObject*>(type.ptr()), definition));
}

}  // namespace

Uncompiled::Uncompiled() : switch_(dynamo_switch()) {
  if (switch_.is_valid() && !switch_.is_none()) hook_ = call(switch_, {nb::none()});
  ++uncompiled_depth;
}

Uncompiled::~Uncompiled() {
  --uncompiled_depth;
  if (!hook_.is_valid() || hook_.is_none()) return;
  const nb::error_scope kept;
  Py_XDECREF(PyObject_CallOneArg(switch_.ptr(), hook_.ptr()));
}

bool Uncompiled::active() { return uncompiled_depth > 0; }

void bind_uncompiled(nb::module_& module) {
  static std::array slots = {PyType_Slot{Py_tp_call, reinterpret_cast<void*>(call_uncompiled)},
                             PyType_Slot{Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                             PyType_Slot{}};
  const nb::class_<UncompiledFunction> type(module, "UncompiledFunction",
                                            nb::type_slots(slots.data()), nb::dynamic_attr());
  module.def("uncompiled", make_uncompiled);
}

void leave_methods_uncompiled(nb::handle type) {
  for (const nb::handle item : nb::list(type.attr("__dict__").attr("items")())) {
    const nb::object name = item[0];
    const nb::object member = item[1];
    if (nb::str(name).c_str()[0] == '_') continue;
    if (std::string_view(Py_TYPE(member.ptr())->tp_name) == "nanobind.nb_method") {
      nb::setattr(type, name, make_uncompiled(member));
    } else if (Py_IS_TYPE(member.ptr(), &PyProperty_Type) != 0) {
      nb::setattr(type, name, as_c_attribute(type, name, member));
    }
  }
}

}  // namespace stepwatch::python
