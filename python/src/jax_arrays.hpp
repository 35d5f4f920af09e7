// JAX's arrays as pending values.
#pragma once

#include "interpreter.hpp"
#include "recorder/blocking_wait.hpp"

namespace stepwatch::python {

bool is_ready(nb::handle array);

/// `copies` is a tuple of one-element arrays, which one computation makes. With `waited_for`, a
/// failure of that computation is found even though no copy is read.
std::shared_ptr<detail::Awaitable> make_jax_pending(nb::handle copies, bool was_done,
                                                    bool waited_for, nb::handle read);

}  // namespace stepwatch::python
