"""Opens the run at a JAX loop's first gradient, at the step that the loop's state has reached."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .. import _core
from . import history
from .jax_batches import Field
from .jax_plans import Call, Plan
from .jax_program import Program
from .recording import guarded, recording

calls = _core.JaxLoop(recording.loop, jax._src.core.trace_state_clean)
_has_begun = False
_is_described = False


def begin_training(program: Program, plan: Plan, call: Call, batch: Field | None) -> None:
    """Comes before a call that is traced anew."""
    global _has_begun
    if program.period == 0:
        tell_of_varying_period()
    if _has_begun or not program.models:
        return
    _has_begun = True
    done = _calls_done(program, plan, call.leaves)
    if done is None:
        history.note_load(None)  # The weights may have been loaded in a way that has no hook.
    _open(program, done, _spans_hosts(batch))


def tell_of_varying_period() -> None:
    recording.tell("period", "the micro-batches of an update vary, so each counts as a step")


def begin_again(program: Program, plan: Plan, batch: Field | None) -> Callable[[Any], None]:
    """For `Plan.begin_again`. It keeps none of the call's arrays."""
    is_global = _spans_hosts(batch)

    def begin(arguments: Any) -> None:
        done = _calls_done(program, plan, jax.tree_util.tree_leaves(arguments))
        # A state that has had steps is a checkpoint's, or has only been moved.
        if not done and not recording.is_held:
            recording.end_training()
            _open(program, done, is_global)

    return begin


def _spans_hosts(batch: Field | None) -> bool:
    return not getattr(batch and batch.array, "is_fully_addressable", True)


def _open(program: Program, calls_done: int | None, is_global: bool) -> None:
    own_count = None if calls_done is None else calls_done // (program.period or 1)
    recording.open(own_count, counts="global" if is_global else "rank")
    calls.join(calls_done or 0)


@guarded("the count of steps in the state")
def _calls_done(program: Program, plan: Plan, leaves: list[Any]) -> int | None:
    """None unless the counters agree. It is the only time that a device is waited for."""
    if plan.steps * (program.period or 1) < program.steps:
        return None

    def read(leaf: Any) -> int:
        part = leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf
        with jax.transfer_guard_device_to_host("allow"):
            return int(np.asarray(part).flat[0])

    counts = {
        sum(factor * read(leaves[place]) for place, factor in counter.items())
        for counter in program.counters
    }
    return counts.pop() if len(counts) == 1 and min(counts) >= 0 else None


def describe(name: str, plan: Plan, loss: str) -> None:
    """Keeps what the first function that trains was taken to be, for after the first step."""
    global _is_described
    if _is_described or not plan.models:
        return
    _is_described = True
    step = f"a call of {name}"
    if not plan.updates:
        step = f"an update by the gradients of {name}"
    elif plan.steps > 1:
        step = f"each of the {plan.steps} updates in a call of {name}"
    elif plan.period > 1:
        step = f"{plan.period} calls of {name}"
    recording.on_first_steps = functools.partial(_introduce, step, loss, plan.steps)


def _introduce(step: str, loss: str, steps: int, *found: Any) -> None:
    counts = {name: count // steps for name, count in found[-1].items()}
    recording.introduce(step, loss, counts)
