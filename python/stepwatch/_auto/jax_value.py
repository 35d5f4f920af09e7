"""What is known of one value of a traced program, and what each primitive makes of that.

A set of the program's arguments is an integer with a bit for each.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from . import jax_formulas, jax_terms
from .jax_formulas import Conditions, Formula
from .jax_terms import Terms, size_of

GRADIENT = 1  # The bit of all that comes from a backward pass.
# These change a value's type, shape or place, and none of its numbers.
_COPIES = {
    *("convert_element_type", "reduce_precision", "copy", "copy_p", "device_put", "name"),
    *("reshape", "squeeze", "expand_dims", "broadcast_in_dim", "stop_gradient", "all_gather"),
    *("sharding_constraint", "layout_constraint", "reshard", "mesh_cast", "pvary", "pbroadcast"),
}
_ADJUSTMENTS = {"add", "sub", "max", "min", "clamp", "select_n"}
_SELECTIONS = {"gather", "slice", "dynamic_slice"}


@dataclasses.dataclass(slots=True)
class Value:
    sources: int = 0  # The arguments that it depends on, less those that cannot be the batch.
    versions: int = 0  # The arguments of which it is a copy, or a multiple with something added.
    # (An argument's bit, an axis of that argument) for each that is this value's first axis.
    rows: frozenset[tuple[int, int]] = frozenset()
    terms: Terms | None = None
    is_sum: bool = False  # Of an array's elements, or over devices.
    divisor: float = 1  # It is one number divided by this constant; 0 for a traced divisor.
    scaled: "tuple[Value, int] | None" = None  # It is that value times the argument of that bit.
    formula: Formula | None = None
    gate: Conditions = frozenset()  # Unless these hold, nothing of a gradient is in it.

    @property
    def is_argument(self) -> bool:
        """True if it is made only of the arguments whose rows it has."""
        return bool(self.rows) and self.sources == sum({bit for bit, _ in self.rows})


def shape_of(variable: Any) -> tuple[int, ...]:
    return tuple(getattr(variable.aval, "shape", ()))


def mixed(values: Sequence[Value], sources: int = 0) -> Value:
    for value in values:
        sources |= value.sources
    return Value(sources)


def gate_of(operation: str, given: Sequence[Value]) -> Conditions:
    moved = [place for place, operand in enumerate(given) if operand.sources & GRADIENT]
    if not moved:
        return frozenset()
    gate = frozenset.intersection(*(given[place].gate for place in moved))
    if len(moved) == 1 and operation == "select_n" and (which := given[0].formula):
        return gate | {(which, moved[0] - 1)}
    factor = given[1 - moved[0]].formula if operation == "mul" else None
    return gate | {(jax_formulas.nonzero(factor), 1)} if factor and factor.arguments else gate


def result_of(equation: Any, given: Sequence[Value]) -> Value:
    """For a primitive with one result."""
    name, shape = equation.primitive.name, shape_of(equation.outvars[0])
    shapes = [shape_of(operand) for operand in equation.invars]
    formula = jax_formulas.of_result(name, [x.formula for x in given], equation.outvars[0])
    if name in _COPIES and shapes == [shape]:
        return dataclasses.replace(given[0], formula=formula) if formula else given[0]
    if name in _COPIES and name != "all_gather" and given:
        formula = given[0].formula
    value = Value(is_sum=name == "reduce_sum", formula=formula, gate=gate_of(name, given))
    for place, operand in enumerate(given):
        if operand.is_argument and _rules_out_batch(equation, place, shapes[place], shape):
            continue
        value.sources |= operand.sources
        kept = 1 if name in _SELECTIONS or name in ("pad", "concatenate") else 2
        if operand.rows and name != "transpose" and shapes[place][:kept] == shape[:kept]:
            value.rows |= operand.rows
    if name in _COPIES and given:
        value.versions, terms = given[0].versions, given[0].terms
        if terms and (
            not terms.losses or size_of(equation.invars[0]) == size_of(equation.outvars[0])
        ):
            value.terms = terms
        return value
    if name in _ADJUSTMENTS or (name in ("mul", "div") and () in shapes):
        for operand, its_shape in zip(given, shapes, strict=True):
            value.versions |= operand.versions if its_shape == shape else 0
    known = [operand.terms for operand in given if operand.terms]
    if name == "select_n":
        value.terms = jax_terms.saturated(equation, [case.terms for case in given[1:]])
    elif len(known) == len(given):
        value.terms = jax_terms.after(equation, known)
    if name in ("mul", "div") and shape == ():
        _note_factor(value, name, *given)
    return value


def _note_factor(value: Value, name: str, left: Value, right: Value) -> None:
    """A loss may be divided by the number of micro-batches, or multiplied by a loss scale."""
    if name == "div":
        constant = right.terms.constant if right.terms else None
        value.divisor = 1 if constant and left.is_sum else constant or 0  # The first is a mean.
        return
    for number, factor in ((left, right), (right, left)):
        if factor.terms and factor.terms.argument:
            value.scaled = number, factor.terms.argument


def _rules_out_batch(
    equation: Any, place: int, operand: tuple[int, ...], result: tuple[int, ...]
) -> bool:
    """True if the operand's first axis is not used as a batch's is.

    That is so for a data set that rows are drawn from, a frozen layer's weights and a random key.
    """
    name, parameters = equation.primitive.name, equation.params
    if name in _SELECTIONS:
        return place == 0 and operand[:1] != result[:1]
    if name == "dot_general":
        return 0 in parameters["dimension_numbers"][0][place]
    if name == "broadcast_in_dim":
        return 0 not in parameters["broadcast_dimensions"]
    if name == "reshape":  # A bias becomes one row.
        return len(operand) == 1 and result[:1] == (1,) != operand
    return name == "random_wrap" or (name == "conv_general_dilated" and place == 1)
