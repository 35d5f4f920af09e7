"""Follows a traced program's arguments and losses to its results, through calls and loops."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

from . import jax_formulas, jax_marks, jax_terms
from .jax_terms import Terms, size_of
from .jax_value import GRADIENT, Value, gate_of, mixed, result_of, shape_of

_SUMS_OVER_DEVICES = {"psum", "psum2", "psum_invariant"}
_CALLS = {
    *("jit", "pjit", "closed_call", "core_call", "remat", "remat2", "checkpoint"),
    *("custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr"),
}


@dataclasses.dataclass(eq=False)
class Gradient:
    """One place in the program that takes a gradient."""

    mark: jax_marks.LossMark
    weights: int
    sources: int
    divisor: float
    losses: int  # How often the loss is evaluated in a call.
    version: int  # The bit of weights that an earlier gradient has moved, or 0.
    steps: int = 1  # How often the weights are updated in between.
    is_certain: bool = True  # False in a branch, or a loop of unknown length.


def programs_in(equation: Any) -> Iterator[Any]:
    for parameter in equation.params.values():
        for each in parameter if isinstance(parameter, tuple) else (parameter,):
            if hasattr(each, "eqns"):
                yield each


def equations_of(program: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """With those of inner programs, each once."""
    seen = set() if seen is None else seen
    for equation in program.eqns:
        yield equation
        for inner in programs_in(equation):
            if id(inner) not in seen:
                seen.add(id(inner))
                yield from equations_of(inner, seen)


def takes_gradient(program: Any) -> bool:
    marks = jax_marks.losses
    return any(result in marks for each in equations_of(program) for result in each.outvars)


def _is_backward(equation: Any) -> bool:
    return any(
        entry.name == "transpose" and type(entry).__name__ == "Transform"
        for entry in equation.source_info.name_stack.stack
    )


def bit_of(argument: int) -> int:
    return 2 << argument


class Flow:
    def __init__(self, program: Any, devices: dict[Any, int], weights: int | None = None) -> None:
        """`devices` has the size of an axis that the whole program is mapped over. With the place
        of the `weights`, the program's other arrays are taken for gradients."""
        self.arguments: list[Any] = list(getattr(program, "jaxpr", program).invars)
        self.gradients: list[Gradient] = []
        self.values: dict[Any, Value] = {}
        self.outer_axes: dict[int, int] = {}  # By bit: leading axes that loops and devices take.
        self.repeats: dict[int, int] = {}  # By bit: steps that each get the whole argument.
        self.looked_up = 0  # The arguments that pick rows of a table, as tokens do.
        self.carried = 0  # The arguments that a scan with a gradient changes from turn to turn.
        self._devices = devices
        self._bits = len(self.arguments)
        self._moved: dict[tuple[int, ...], tuple[int, list[Value]]] = {}  # By the values' ids.
        given = [self._argument(i, weights not in (None, i)) for i in range(len(self.arguments))]
        self._places = {id(value): place for place, value in enumerate(given)}
        self.results = self._run(program, given)

    def _argument(self, place: int, may_be_gradient: bool) -> Value:
        bit, variable = bit_of(place), self.arguments[place]
        rows = frozenset([(bit, 0)] if shape_of(variable) else [])
        if size_of(variable) != 1:
            return Value(bit | GRADIENT * may_be_gradient, bit, rows)
        formula = jax_formulas.of_argument(place, variable)
        return Value(bit, bit, rows, Terms({bit: 1}), formula=formula)

    @staticmethod
    def _constant(value: Any, variable: Any) -> Value:
        formula = jax_formulas.of_constant(value, variable)
        return Value(terms=jax_terms.constant(value), formula=formula)

    def _read(self, atom: Any) -> Value:
        if hasattr(atom, "val"):
            return self._constant(atom.val, atom)
        return self.values.get(atom) or Value()

    def _run(self, program: Any, given: Sequence[Value]) -> list[Value]:
        inner = getattr(program, "jaxpr", program)
        for variable, value in zip(inner.constvars, getattr(program, "consts", ()), strict=False):
            self.values[variable] = self._constant(value, variable)
        self.values.update(zip(inner.invars, given, strict=True))
        for equation in inner.eqns:
            results = self._apply(equation, [self._read(atom) for atom in equation.invars])
            for variable, value in zip(equation.outvars, results, strict=True):
                self.values[variable] = value
                if mark := jax_marks.losses.get(variable):
                    self._differentiate(mark, variable, value)
        return [self._read(atom) for atom in inner.outvars]

    def _differentiate(self, mark: jax_marks.LossMark, variable: Any, loss: Value) -> None:
        weights, values = 0, [self._read(weight) for weight in mark.weights]
        for weight in values:
            weights |= weight.versions or weight.sources
        version = self._version_of([each for each in values if each.sources & GRADIENT])
        gradient = Gradient(
            mark, weights & ~GRADIENT, loss.sources, loss.divisor, size_of(variable), version
        )
        self.gradients.append(gradient)
        if loss.scaled and not loss.scaled[1] & weights:
            loss.scaled[0].terms = Terms({gradient: 1}, 1)
            loss.terms = Terms({(gradient, loss.scaled[1]): 1}, 1)
        else:
            loss.terms = Terms({gradient: 1}, 1)

    def _version_of(self, moved: list[Value]) -> int:
        """Gives the weights a bit of their own, which shows in whatever is made from them."""
        if not moved:
            return 0
        key = tuple(map(id, moved))
        if key not in self._moved:
            self._moved[key] = (bit := bit_of(self._bits)), moved
            self._bits += 1
            for weight in moved:
                weight.versions |= bit
        return self._moved[key][0]

    def _apply(self, equation: Any, given: list[Value]) -> list[Value]:
        name, count = equation.primitive.name, len(equation.outvars)
        if _is_backward(equation):
            return [mixed(given, GRADIENT) for _ in range(count)]
        if name in _CALLS:
            return self._run(next(programs_in(equation)), given)
        if name in ("scan", "while", "cond", "shard_map"):
            results: list[Value] = getattr(self, f"_{name}")(equation, given)
            return results
        if name in _SUMS_OVER_DEVICES:
            summed = [jax_terms.over_devices(equation, each.terms, self._devices) for each in given]
            pairs = zip(given, summed, strict=True)
            return [Value(x.sources, x.versions, terms=terms, is_sum=True) for x, terms in pairs]
        if name in ("optimization_barrier", "device_put", "pvary", "pbroadcast"):
            return given
        if name == "squeeze" and tuple(equation.params["dimensions"]) == (0,):
            return [self._on_each_device(given[0], equation.outvars[0])]
        if name == "gather" and given[0].is_argument:
            self.looked_up |= given[1].sources
        if count == 1:
            return [result_of(equation, given)]
        return [mixed(given) for _ in range(count)]

    def _one_row(self, value: Value, terms: Terms | None) -> Value:
        rows = frozenset((bit, axis + 1) for bit, axis in value.rows)
        for bit, axis in rows:
            self.outer_axes[bit] = max(axis, self.outer_axes.get(bit, 0))
        return Value(value.sources, value.versions, rows, terms)

    def _on_each_device(self, value: Value, result: Any) -> Value:
        """`pmap` gives each device one row. Its counters are the same on all."""
        row = self._one_row(value, value.terms)
        row.formula = value.formula
        place, devices = self._places.get(id(value)), math.prod(self._devices.values())
        if place is not None and shape_of(self.arguments[place]) == (devices,):
            row.formula = jax_formulas.of_argument(place, result)
        return row

    def _shard_map(self, equation: Any, given: list[Value]) -> list[Value]:
        outer, body = self._devices, equation.params["jaxpr"]
        self._devices = outer | dict(equation.params["mesh"].shape)
        results = self._run(body, given)
        self._devices = outer
        for place, (part, whole) in enumerate(zip(body.outvars, equation.outvars, strict=True)):
            if (terms := results[place].terms) and size_of(whole):
                terms = terms.times(1, size_of(part) / size_of(whole))
                results[place] = dataclasses.replace(results[place], terms=terms)
        return results

    def _cond(self, equation: Any, given: list[Value]) -> list[Value]:
        first = len(self.gradients)
        branches = [self._run(branch, given[1:]) for branch in equation.params["branches"]]
        for gradient in self.gradients[first:]:
            gradient.is_certain = False
        results = []
        for variable, *cases in zip(equation.outvars, *branches, strict=True):
            operands = [given[0], *cases]
            results.append(value := mixed(operands))
            formulas = [each.formula for each in operands]
            value.formula = jax_formulas.of_result("select_n", formulas, variable)
            value.gate = gate_of("select_n", operands)
            for case in cases:
                value.versions |= case.versions
            if all(case.terms == cases[0].terms for case in cases):
                value.terms = cases[0].terms
        return results

    def _while(self, equation: Any, given: list[Value]) -> list[Value]:
        first, body = len(self.gradients), equation.params["body_jaxpr"]
        operands = given[equation.params["cond_nconsts"] :]
        results = self._run(body, [Value(each.sources, each.versions) for each in operands])
        for gradient in self.gradients[first:]:
            gradient.is_certain = False
        return [Value(mixed([*given, each]).sources, each.versions) for each in results]

    def _scan(self, equation: Any, given: list[Value]) -> list[Value]:
        body, length = equation.params["jaxpr"], equation.params["length"]
        start = equation.params["num_consts"]
        end = start + equation.params["num_carry"]
        fixed, carried, scanned = given[:start], given[start:end], given[end:]
        if not takes_gradient(body):
            # It runs over time or layers. An argument that it scans has no batch's first axis, and
            # one that it carries may be an environment's state.
            kept = [*fixed, *(each for each in given[start:] if not each.is_argument)]
            return [mixed(kept) for _ in equation.outvars]
        bits = [bit_of(self._bits + place) for place in range(len(carried))]
        self._bits += len(bits)
        inside = [
            Value(each.sources | bit, each.versions | bit, each.rows, Terms({bit: 1}))
            for each, bit in zip(carried, bits, strict=True)
        ]
        first = len(self.gradients)
        results = self._run(body, [*fixed, *inside, *(self._one_row(x, None) for x in scanned)])
        ends = list(zip(bits, carried, results, strict=False))
        updated = sum(bit for bit, _, out in ends if out.versions & bit and out.sources & GRADIENT)
        for (_, before, result), given_inside in zip(ends, inside, strict=True):
            if result is not given_inside and before.is_argument:
                self.carried |= before.sources
        has_steps = False
        for gradient in self.gradients[first:]:
            gradient.losses *= length
            if gradient.weights & updated:
                gradient.steps *= length
                has_steps = True
        if has_steps:
            whole = mixed([*fixed, *carried]).sources & ~mixed(scanned).sources
            for bit in map(bit_of, range(len(self.arguments))):
                self.repeats[bit] = self.repeats.get(bit, 1) * (length if bit & whole else 1)

        def per_turn(terms: Terms | None) -> Terms | None:
            return terms if terms and terms.factors.keys().isdisjoint(bits) else None

        after = []
        for bit, before, result in ends:
            after.append(value := Value(result.sources, result.versions))
            if before.terms and result.terms and result.terms.factors.get(bit) == 1:
                added = per_turn(result.terms.without(bit))
                value.terms = added and jax_terms.total([before.terms, added.times(length, length)])
        in_order = not equation.params["reverse"]
        stacked = results[len(ends) :]
        return after + [
            Value(x.sources, terms=per_turn(x.terms) if in_order else None) for x in stacked
        ]
