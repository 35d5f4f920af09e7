// Sees the calls of torch's modules, and stores nothing in them.
//
// A module's own hooks would be copied and scripted with it, and global ones traced by
// torch.compile. But `Module.__call__` first looks up `_compiled_call_impl`, and calls that in
// place of the module. A descriptor of that name on the class shows a hook to that lookup alone.
#pragma once

#include "hook.hpp"

namespace stepwatch::python {

/// `wants` is asked at each call of any module, so it must be quick, and must run no Python. For
/// a module that it wants, `body` gets the module and the call. `caller` is the code object of
/// `Module.__call__`.
nb::object make_module_slot(nb::handle caller, std::function<bool(nb::handle)> wants,
                            std::function<PyObject*(nb::handle, const Call&)> body);

}  // namespace stepwatch::python
