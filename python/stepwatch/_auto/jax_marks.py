"""Notes which variables of a program are a loss and its weights, while JAX traces the program.

The notes are kept here, by variable, so the traced program is the same as without them.
"""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

import jax

# A script that traces anew for each step would otherwise fill the memory.
_MOST_MARKS = 256


@dataclasses.dataclass
class LossMark:
    """A value that is differentiated."""

    function: str
    weights: list[Any]  # The variables that it is differentiated by.
    is_mapped: bool  # Under `vmap`.


@dataclasses.dataclass
class PeriodMark:
    """An optimizer that applies one update in each `period` calls; 0 if that number varies."""

    period: int
    # The sum of these variables times these factors is the calls so far; without a period, updates.
    calls: dict[Any, int]
    starts_anew: bool  # That sum does so with each update, so it is no count of steps.


losses: dict[Any, LossMark] = {}
periods: dict[Any, PeriodMark] = {}
gradients_traced = 0
_to_be_renamed: set[Any] = set()


def is_tracing() -> bool:
    return not jax._src.core.trace_state_clean()


def name_of(function: Any) -> str:
    while not hasattr(function, "__name__") and hasattr(function, "func"):  # A partial.
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def parameters_of(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _variable(value: Any) -> Any:
    """The program's variable that a tracer stands for, or None."""
    while isinstance(value, jax.core.Tracer):
        # Older releases keep a table in place of the tracer's `val`.
        table = getattr(getattr(value._trace, "frame", None), "tracer_to_var", None)
        value = table.get(id(value)) if table is not None else getattr(value, "val", None)
        if table is not None and value is not None:
            _to_be_renamed.add(value)
    return value if type(value).__name__ == "Var" else None


def _keep(marks: dict[Any, Any], variable: Any, mark: object) -> None:
    if variable is not None:
        marks[variable] = mark
        if len(marks) > _MOST_MARKS:
            del marks[next(iter(marks))]


def mark_loss(function: Any, loss: Any, weights: Any) -> None:
    global gradients_traced
    gradients_traced += 1
    variable = _variable(loss)
    if variable is not None:
        variables = [_variable(leaf) for leaf in jax.tree_util.tree_leaves(weights)]
        is_mapped = variable.aval.shape != loss.shape
        found = [each for each in variables if each is not None]
        _keep(losses, variable, LossMark(name_of(function), found, is_mapped))


def follow_renaming(old: Any, new: Any) -> None:
    """Older releases give a program new variables at the end of its trace."""
    if not _to_be_renamed:
        return
    pairs = list(zip(old.invars, new.invars, strict=True))
    for before, after in zip(old.eqns, new.eqns, strict=True):
        pairs += zip(before.outvars, after.outvars, strict=True)
    renamed = {before: after for before, after in pairs if before in _to_be_renamed}
    _to_be_renamed.difference_update(renamed, old.constvars)
    if not renamed:
        return
    for loss in losses.values():
        loss.weights = [renamed.get(each, each) for each in loss.weights]
    for period in periods.values():
        period.calls = {renamed.get(each, each): n for each, n in period.calls.items()}
    all_marks: tuple[dict[Any, Any], ...] = losses, periods
    for marks in all_marks:
        for variable in renamed.keys() & marks.keys():
            marks[renamed[variable]] = marks.pop(variable)


def mark_period(period: int, calls: Sequence[tuple[Any, int]], starts_anew: bool = False) -> None:
    """`calls` has the optimizer's counters, each with the number of calls that its unit is."""
    variables = {_variable(counter): factor for counter, factor in calls}
    _keep(periods, next(iter(variables)), PeriodMark(period, variables, starts_anew))
