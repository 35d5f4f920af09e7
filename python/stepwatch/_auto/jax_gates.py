"""Tells which calls update the weights, for a function that decides so by its counters."""

import dataclasses
import weakref
from typing import Any

from .jax_formulas import Conditions, Formula
from .jax_leaves import Leaf, integer_in, leaf_at
from .recording import recording

# The counters that calls have returned, by the array's id. No device has to be waited for.
_worked_out: dict[int, tuple[weakref.ref[Any], int]] = {}


def tell_of_unknown_updates() -> None:
    recording.tell("period", "it cannot be told which calls update, so each counts as a step")


@dataclasses.dataclass
class Gate:
    """python/src/jax_call_plan.cpp calls `begin` before each call, and `end` after it."""

    conditions: Conditions
    counters: dict[int, Formula]  # By the result's place.
    arguments: dict[int, Leaf]
    _results: dict[int, Leaf] = dataclasses.field(default_factory=dict)
    _given: dict[int, int | None] = dataclasses.field(default_factory=dict, compare=False)

    def begin(self, arguments: Any) -> None:
        """The call may delete the counters that it is donated."""
        self._given = {i: self._read(leaf.of(arguments)) for i, leaf in self.arguments.items()}

    def _read(self, counter: Any) -> int | None:
        if id(counter) in _worked_out:
            return _worked_out[id(counter)][1]
        is_first_call = not self._given
        must_wait = hasattr(counter, "is_ready") and not counter.is_ready()
        return None if must_wait and not is_first_call else integer_in(counter)

    def end(self, results: Any) -> bool:
        """False if the call has only added its gradient to the earlier ones."""
        given = {place: number for place, number in self._given.items() if number is not None}
        self._results = self._results or {i: leaf_at(results, i) for i in self.counters}
        known: dict[Formula, Any] = {}
        try:
            for place, formula in self.counters.items():
                _remember(self._results[place].of(results), formula.evaluate(given, known))
            return all(each.evaluate(given, known) == value for each, value in self.conditions)
        except (LookupError, ArithmeticError, ValueError):  # A counter is missing, or a divisor 0.
            tell_of_unknown_updates()
            return True


def _remember(array: Any, number: int) -> None:
    key, forget = id(array), _worked_out.pop
    _worked_out[key] = weakref.ref(array, lambda _: forget(key, None)), number
