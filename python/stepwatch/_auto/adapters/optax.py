"""Optax's MultiSteps and apply_every, which make one update of several calls."""

import sys
from types import FrameType
from typing import Any

from .. import jax_gates, jax_marks, jax_opening
from ..adapter import Adapter

adapter = Adapter("optax")


def _note_period(period: int, counters: list[tuple[Any, int]], starts_anew: bool = False) -> None:
    if jax_marks.is_tracing():
        jax_marks.mark_period(period, counters, starts_anew)
    elif period:
        jax_opening.calls.set_outer_period(period)
    else:
        jax_gates.tell_of_unknown_updates()


def _before_update(optimizer: Any, /, updates: Any, state: Any, *_: Any, **__: Any) -> None:
    schedule = optimizer._every_k_schedule
    # A constant is kept as a lambda of the class's own. The script's schedule is not called.
    is_constant = getattr(schedule, "__qualname__", "").startswith("MultiSteps.__init__")
    if is_constant:
        period = schedule(0)
        _note_period(period, [(state.mini_step, 1), (state.gradient_step, period)])
    else:
        _note_period(0, [(state.gradient_step, 1)])


def _before_new_state(*_: Any, **fields: Any) -> None:
    """apply_every is a closure, so only the frame that makes its next state has the period."""
    if not fields:
        return
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("optax."):
        frame = frame.f_back
    if frame and frame.f_code.co_name == "update_fn":
        period, state = frame.f_locals["k"], frame.f_locals["state"]
        _note_period(period if isinstance(period, int) else 0, [(state.count, 1)], True)


@adapter.guarded
def hook_optax(module: Any) -> None:
    adapter.around(module.MultiSteps, "update", _before_update, needs=["updates", "state"])
    adapter.around(module.ApplyEvery, "__new__", _before_new_state)
