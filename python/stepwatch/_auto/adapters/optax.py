"""Optax's MultiSteps, which makes one update of several calls."""

from typing import Any

from .. import jax_marks
from ..adapter import Adapter
from ..recording import recording

adapter = Adapter("optax")


def _before_update(optimizer: Any, /, updates: Any, state: Any, *_: Any, **__: Any) -> None:
    if not jax_marks.is_tracing():
        return recording.tell("period", "outside `jit`, each call of MultiSteps counts as a step")
    schedule = optimizer._every_k_schedule
    # A constant is kept as a lambda of the class's own. The script's schedule is not called.
    is_constant = getattr(schedule, "__qualname__", "").startswith("MultiSteps.__init__")
    period = schedule(0) if is_constant else 0
    jax_marks.mark_period(period, [(state.mini_step, 1), (state.gradient_step, period)])


@adapter.guarded
def hook_optax(module: Any) -> None:
    adapter.around(module.MultiSteps, "update", _before_update, needs=["updates", "state"])
