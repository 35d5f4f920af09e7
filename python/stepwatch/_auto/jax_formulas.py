"""A traced number that follows from integer arguments alone, so that the host can work it out."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .jax_terms import constant

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "max": max,
    "min": min,
    "floor": math.floor,
    "div": operator.truediv,  # The result's type rounds it towards 0, as XLA does.
    "rem": math.fmod,
    "sign": lambda number: (number > 0) - (number < 0),
    "not": lambda number: not number if isinstance(number, bool) else ~number,
    "clamp": lambda least, number, most: min(max(least, number), most),
    "select_n": lambda which, *cases: cases[which],
    "convert_element_type": lambda number: number,
    "nonzero": bool,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """For an array, it gives the number that all the elements are."""

    operation: str
    operands: tuple["Formula", ...]
    kind: Callable[[Any], Any]  # Rounds to the result's type.
    number: Any  # A constant's value, or an argument's place.
    arguments: frozenset[int]

    def evaluate(self, arguments: Mapping[int, int], known: dict["Formula", Any]) -> Any:
        if self not in known:
            if self.operands:
                operands = [each.evaluate(arguments, known) for each in self.operands]
                number = _OPERATIONS[self.operation](*operands)
            else:
                number = arguments[self.number] if self.arguments else self.number
            known[self] = self.kind(number)
        return known[self]

    @property
    def flag(self) -> "Formula | None":
        """The truth value that this is, in whatever type."""
        if self.kind is bool:
            return self
        return self.operands[0].flag if self.operation == "convert_element_type" else None


# Each formula has that value.
Conditions = frozenset[tuple[Formula, int]]


# Equal formulas are one object, since a script may work out one condition for each of its weights.
@functools.lru_cache(4096)
def _formula(
    operation: str, operands: tuple[Formula, ...], dtype: Any, number: Any = None
) -> Formula:
    own = [number] if operation == "argument" else []
    arguments = frozenset(own).union(*(each.arguments for each in operands))
    kinds: dict[str, Callable[[Any], Any]] = {"b": bool, "i": int, "u": int}
    kind = kinds.get(dtype.kind, lambda each: float(dtype.type(each)))
    return Formula(operation, operands, kind, number, arguments)


def _dtype_of(variable: Any) -> Any:
    dtype = getattr(variable.aval, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None


def of_argument(place: int, variable: Any) -> Formula | None:
    dtype = _dtype_of(variable)
    return None if dtype is None or dtype.kind == "f" else _formula("argument", (), dtype, place)


def of_constant(value: Any, variable: Any) -> Formula | None:
    dtype, terms = _dtype_of(variable), constant(value)
    return None if dtype is None or not terms else _formula("constant", (), dtype, terms.constant)


def nonzero(factor: Formula) -> Formula:
    return factor.flag or _formula("nonzero", (factor,), np.dtype(bool))


def of_result(operation: str, operands: Sequence[Formula | None], variable: Any) -> Formula | None:
    known = tuple(filter(None, operands))
    if operation not in _OPERATIONS or len(known) < len(operands):
        return None
    dtype = _dtype_of(variable)
    return None if dtype is None else _formula(operation, known, dtype)
