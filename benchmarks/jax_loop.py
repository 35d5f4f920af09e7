"""A real JAX loop with donated state, timed by stepwatch and in the usual ways.

The truth is the loop's own length, from an idle device to its last result, over its steps. Each
method runs in every round, in a shuffled order; its slowdown is against the same round's loop with
no telemetry.
"""

import argparse
import functools
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from _figures import Targets, p50_p99

import stepwatch

STEPS = 50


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


def with_stepwatch(loop: Loop, costs: list[float]) -> tuple[float, float]:
    sinks = ["jsonl", "tensorboard"]
    with tempfile.TemporaryDirectory() as directory, stepwatch.Run(directory, sinks=sinks) as run:

        def after(step: int, loss: Any) -> None:
            start = time.thread_time()
            run.step(loss=loss, tokens=4096)
            costs.append(time.thread_time() - start)

        run.step()
        truth = loop.run(after)
        run.flush()
        return truth, statistics.fmean(seconds for _, seconds in run.history("step")[1:])


def compare(targets: Targets, host_work_s: float, rounds: int) -> None:
    loop = Loop(host_work_s)
    costs: list[float] = []
    methods: dict[str, Callable[[], tuple[float, float]]] = {
        "no telemetry": lambda: (loop.run(lambda step, loss: None),) * 2,
        "plain timer": lambda: on_the_host(loop, 0),
        "block every step": lambda: on_the_host(loop, 1),
        "block every 50 steps": lambda: on_the_host(loop, 50),
        "stepwatch": lambda: with_stepwatch(loop, costs),
    }
    methods["stepwatch"]()
    costs.clear()
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(methods), len(methods)):
            results[name].append(methods[name]())

    bare = [truth for truth, _ in results.pop("no telemetry")]
    print(f"{1e3 * host_work_s:g} ms of host work; {1e3 * statistics.median(bare):.1f} ms a step")
    for name, found in results.items():
        error = statistics.median(100 * abs(told / truth - 1) for truth, told in found)
        slower = [100 * (truth / base - 1) for (truth, _), base in zip(found, bare, strict=True)]
        slowdown, noise = statistics.fmean(slower), 2 * statistics.stdev(slower) / rounds**0.5
        print(f"  {name:<21} error {error:6.2f}%  loop {slowdown:+6.2f}% +- {noise:.2f}")
    p50, p99 = p50_p99(costs)
    print(f"  CPU in run.step, on a busy machine: p50 {1e6 * p50:.0f} us  p99 {1e6 * p99:.0f} us")
    targets.at_most("% error of the mean", error, 1)
    targets.at_most("% slower than with no telemetry", slowdown, 1)


def call_cost(targets: Targets) -> None:
    """In a loop of trivial steps, so that the training thread has a core and warm caches."""
    tiny_step = jax.jit(lambda x: (x + 1, x.sum()))
    state = jnp.ones(4)
    samples = []
    with tempfile.TemporaryDirectory() as directory, stepwatch.Run(directory, sinks=[]) as run:
        for step in range(20_000):
            state, loss = tiny_step(state)
            start = time.perf_counter()
            run.step(loss=loss, tokens=4096)
            samples.append(time.perf_counter() - start)
            if step % 1000 == 0:
                run.flush()
    p50, p99 = p50_p99(samples)
    print(f"run.step with a JAX value: p50 {1e6 * p50:.1f} us  p99 {1e6 * p99:.1f} us")
    targets.at_most("us on the training thread", 1e6 * p50, 25)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    targets = Targets()
    call_cost(targets)
    for host_work_s in (0, 0.005):
        compare(targets, host_work_s, rounds)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
