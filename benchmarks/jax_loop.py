"""A real JAX loop with donated state, timed by stepwatch and in the usual ways.

The truth is the loop's own length, from an idle device to its last result, over its steps. Each
method runs in every round, in a shuffled order; its slowdown is against the same round's loop with
no telemetry. A machine's speed drifts by more than stepwatch costs, so that cost is measured again
in many short rounds, beside a second loop with no telemetry, which shows the noise.
"""

import argparse
import functools
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from _figures import Targets, p50_p99
from _rounds import background_cpu_s, in_shuffled_rounds, slowdown, temporary_run

STEPS = 50
SHORT_STEPS = 10
STEADY_STEPS = 300


@functools.partial(jax.jit, donate_argnums=0)
def train_step(state: jax.Array) -> tuple[jax.Array, jax.Array]:
    state = jnp.tanh(state @ state)
    return state, state.mean()


class Loop:
    def __init__(self, host_work_s: float) -> None:
        self._host_work_s = host_work_s
        for size in range(512, 4096, 64):  # The first size whose step takes 10 ms.
            self._state = jnp.ones((size, size))
            self.run(lambda step, loss: None, 2)
            if min(self._device_step_s() for _ in range(5)) >= 0.01:
                break

    def _device_step_s(self) -> float:
        start = time.perf_counter()
        self._state = train_step(self._state)[0].block_until_ready()
        return time.perf_counter() - start

    def run(self, after: Callable[[int, Any], object], steps: int = STEPS) -> float:
        """The true mean step time."""
        start = time.perf_counter()
        for step in range(1, steps + 1):
            busy_until = time.perf_counter() + self._host_work_s
            while time.perf_counter() < busy_until:  # Holds the GIL, as a Python loader does.
                pass
            self._state, loss = train_step(self._state)
            after(step, loss)
        loss.block_until_ready()
        return (time.perf_counter() - start) / steps


def on_the_host(loop: Loop, block_every: int) -> tuple[float, float]:
    """The true and the reported mean."""
    stamps = [time.perf_counter()]

    def after(step: int, loss: Any) -> None:
        if block_every and step % block_every == 0:
            loss.block_until_ready()
        stamps.append(time.perf_counter())

    return loop.run(after), (stamps[-1] - stamps[0]) / STEPS


def with_stepwatch(loop: Loop) -> tuple[float, float]:
    with temporary_run() as run:
        run.step()
        truth = loop.run(lambda step, loss: run.step(loss=loss, tokens=4096))
        run.flush()
        return truth, statistics.fmean(seconds for _, seconds in run.history("step")[1:])


def compare(targets: Targets, loop: Loop, rounds: int) -> None:
    methods: dict[str, Callable[[], tuple[float, float]]] = {
        "no telemetry": lambda: (loop.run(lambda step, loss: None),) * 2,
        "plain timer": lambda: on_the_host(loop, 0),
        "block every step": lambda: on_the_host(loop, 1),
        "block every 50 steps": lambda: on_the_host(loop, 50),
        "stepwatch": lambda: with_stepwatch(loop),
    }
    methods["stepwatch"]()
    results = in_shuffled_rounds(methods, rounds)
    bare = [truth for truth, _ in results.pop("no telemetry")]
    print(f"  {1e3 * statistics.median(bare):.1f} ms a step")
    for name, found in results.items():
        error = statistics.median(100 * abs(told / truth - 1) for truth, told in found)
        slower, noise = slowdown([truth for truth, _ in found], bare)
        print(f"  {name:<21} error {error:6.2f}%  loop {slower:+6.2f}% +- {noise:.2f}")
    targets.at_most("% error of the mean", error, 1)


def overhead(targets: Targets, loop: Loop, rounds: int) -> None:
    calls_s: list[float] = []
    with temporary_run() as run:

        def timed_step(_: int, loss: Any) -> None:
            start = time.perf_counter()
            run.step(loss=loss, tokens=4096)
            calls_s.append(time.perf_counter() - start)

        def steady_background_s() -> float:
            """CPU for each step of an unbroken loop, with all of its values read and written."""
            run.flush()
            before_s = background_cpu_s()
            loop.run(lambda _, loss: run.step(loss=loss, tokens=4096), STEADY_STEPS)
            run.flush()
            return (background_cpu_s() - before_s) / STEADY_STEPS

        steady_background_s()  # It warms up.
        behind_us = 1e6 * statistics.median(steady_background_s() for _ in range(5))
        afters = {"bare": lambda *_: None, "again": lambda *_: None, "stepwatch": timed_step}
        found: dict[str, list[float]] = {name: [] for name in afters}
        order = random.Random(0)
        for _ in range(rounds):
            for name in order.sample(list(afters), len(afters)):
                found[name].append(loop.run(afters[name], SHORT_STEPS))
    call_us, p99 = p50_p99([1e6 * each for each in calls_s])
    slower, noise = slowdown(found["stepwatch"], found["bare"])
    print(
        f"  {rounds} rounds of {SHORT_STEPS} steps: loop {slower:+.2f}% +- {noise:.2f}"
        " (no telemetry again: {:+.2f}% +- {:.2f});".format(
            *slowdown(found["again"], found["bare"])
        ),
        f"run.step p50 {call_us:.1f} us, p99 {p99:.0f}",
    )
    targets.at_most("us of CPU a step on stepwatch's threads", behind_us, 100)
    targets.at_most("% slower than with no telemetry, plus the noise", slower + noise, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--short-rounds", type=int, default=300)
    arguments = parser.parse_args()
    targets = Targets()
    for host_work_s in (0, 0.005):
        print(f"{1e3 * host_work_s:g} ms of host work")
        loop = Loop(host_work_s)
        compare(targets, loop, arguments.rounds)
        overhead(targets, loop, arguments.short_rounds)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
