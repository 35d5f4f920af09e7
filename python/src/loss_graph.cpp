#include "loss_graph.hpp"

#include <algorithm>

#include "tensor_facts.hpp"

namespace stepwatch::python {
namespace {

constexpr std::size_t most_nodes_of_first_term = 5;
constexpr std::size_t most_nodes = 200;

// For a torch whose saved tensors do not say whether they are packed.
bool has_packed_tensors = false;

std::string_view kind_of_node(nb::handle node) { return Py_TYPE(node.ptr())->tp_name; }

bool is_kind(nb::handle node, std::initializer_list<std::string_view> kinds) {
  return std::ranges::any_of(kinds,
                             [&](auto kind) { return kind_of_node(node).starts_with(kind); });
}

bool is_written_in_python(nb::handle node) {
  return PyType_HasFeature(Py_TYPE(node.ptr()), Py_TPFLAGS_HEAPTYPE) != 0;
}

// To unpack it would run checkpointed code again, or call the script's offloading hook.
bool is_packed(nb::handle node) {
  static const nb::handle raw = interned("_raw_saved_other");
  static const nb::handle unpack_hook = interned("unpack_hook");
  if (kind_of_node(node).back() != '0') return false;  // The other kinds keep a plain number.
  const nb::object hook = nb::getattr(nb::getattr(node, raw), unpack_hook, nb::handle());
  return hook.is_valid() ? !hook.is_none() : has_packed_tensors;
}

std::vector<std::int64_t> shape_at(nb::handle edge) {
  std::vector<std::int64_t> shape;
  const nb::object input = nb::object(edge[0]).attr("_input_metadata")[nb::object(edge[1])];
  for (const nb::handle length : input.attr("shape"))
    shape.push_back(nb::cast<std::int64_t>(length));
  return shape;
}

// The default of -100 is no token. Some versions of torch give it as an unsigned number.
bool ignores_token(nb::handle node) {
  if (!is_kind(node, {"NllLoss"})) return false;
  const nb::object label = node.attr("_saved_ignore_index");
  return label >= nb::int_(0) && label <= nb::int_(INT64_MAX);
}

// Returns whether the node is such an operation.
bool add_operation(LossGraph& graph, nb::handle node, const nb::tuple& edges, bool is_outermost) {
  static const nb::handle saved = interned("_saved_other");
  if (!is_kind(node, {"MulBackward", "DivBackward"}) || edges[0][0].is_none()) return false;
  if (edges.size() > 1 && !edges[1][0].is_none()) return false;
  if (is_packed(node)) {
    graph.is_hidden = true;
    return false;
  }
  nb::object operand = nb::getattr(node, saved);
  if (const auto shape = shape_of(operand); shape && !shape->is_one_number) return false;
  graph.operations.push_back({std::move(operand), is_kind(node, {"Div"}), is_outermost});
  return true;
}

}  // namespace

LossGraph read_loss_graph(nb::handle loss, bool all_terms) {
  static const nb::handle grad_fn = interned("grad_fn");
  static const nb::handle next_functions = interned("next_functions");
  std::vector<nb::object> nodes = {nb::getattr(loss, grad_fn)};
  if (nodes[0].is_none()) return {.is_hidden = true};
  LossGraph graph{.is_custom_function =
                      is_written_in_python(nodes[0]) && !is_kind(nodes[0], {"Compiled"})};
  bool is_outermost = true;
  const std::size_t most = all_terms ? most_nodes : most_nodes_of_first_term;
  for (std::size_t i = 0; i < std::min(nodes.size(), most); ++i) {
    const nb::object node = nodes[i];
    if (!all_terms && !is_kind(node, {"DivBackward", "MulBackward", "AddBackward", "ToCopy"})) {
      graph.is_hidden |= is_written_in_python(node);
      break;
    }
    const auto edges = nb::borrow<nb::tuple>(nb::getattr(node, next_functions));
    is_outermost &= add_operation(graph, node, edges, is_outermost);
    graph.ignores_token |= ignores_token(node);
    for (const nb::handle edge : edges) {
      if (edge[0].is_none()) continue;
      auto shape = all_terms ? shape_at(edge) : std::vector<std::int64_t>();
      if (std::ranges::all_of(shape, [](std::int64_t length) { return length == 1; })) {
        nodes.emplace_back(edge[0]);
      } else if (!is_kind(node, {"_DDPSink"})) {  // That only passes the model's outputs on.
        graph.is_hidden |= is_written_in_python(node);
        graph.reduced.push_back(std::move(shape));
      }
      if (!all_terms) break;
    }
  }
  return graph;
}

void bind_loss_graph(nb::module_& module) {
  module.def("note_packed_tensors", [](const nb::args& /*hooks*/) { has_packed_tensors = true; });
  module.def("read_loss_graph", [](nb::handle loss) {
    const LossGraph graph = read_loss_graph(loss, true);
    nb::list operations;
    for (const auto& [operand, divides, is_outermost] : graph.operations)
      operations.append(nb::make_tuple(operand, divides, is_outermost));
    return nb::make_tuple(operations, graph.is_hidden);
  });
}

}  // namespace stepwatch::python
