// What was done to a loss on its way to `backward`, read from the top of its autograd graph.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter.hpp"

namespace stepwatch::python {

struct LossGraph {
  /// A product with, or a division by, a single number that has no gradient.
  struct Operation {
    nb::object operand;  ///< Autograd keeps a Python number as a tensor on the CPU.
    bool divides = false;
    bool is_outermost = false;  ///< Only such operations come after it.
  };

  std::vector<Operation> operations{};  ///< Last first.
  /// With `all_terms`, the shapes of the tensors that are reduced to single numbers.
  std::vector<std::vector<std::int64_t>> reduced{};
  bool ignores_token = false;  ///< A cross entropy's `ignore_index` is one of its classes.
  bool is_hidden = false;  ///< A part comes from compiled code, a fused kernel or a packed tensor.
  bool is_custom_function = false;  ///< The last operation has a backward pass written in Python.
};

/// Call it before the backward pass, which frees the operands. It goes through the first term of
/// each sum, or with `all_terms` through every operation on single numbers.
LossGraph read_loss_graph(nb::handle loss, bool all_terms);

void bind_loss_graph(nb::module_& module);

}  // namespace stepwatch::python
