"""The cost of `run.step` with several kinds of values, in a tight loop and on cold caches."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

import stepwatch

# By name, the values of a call.
Cases = Mapping[str, dict[str, Any]]


def burst(
    make_cases: Callable[[], Cases], steps: int, before: Callable[[], object]
) -> list[tuple[str, float]]:
    """Microseconds for each call. The cases take turns, and each follows the very same work."""
    samples = []
    with tempfile.TemporaryDirectory() as directory, stepwatch.Run(directory, sinks=[]) as run:
        names = list(make_cases())
        for step in range(steps + 3):
            for name in names:
                before()
                values = make_cases()[name]
                start = time.perf_counter_ns()
                run.step(**values)
                end = time.perf_counter_ns()
                if step >= 3:
                    samples.append((name, (end - start) / 1e3))
            if step % 50 == 0:
                run.flush()
    if {"failed/global", "dropped/global"} & run.last.keys():
        raise RuntimeError("values failed or were dropped")
    return samples


def medians(name: str, one_burst: Callable[[], list[tuple[str, float]]]) -> dict[str, float]:
    """Prints and returns, by case, the medians of ten bursts. One before those warms up."""
    one_burst()
    samples = [sample for _ in range(10) for sample in one_burst()]
    print(f"{name}, p50 in us")
    found = {}
    for case in dict.fromkeys(case for case, _ in samples):
        found[case] = statistics.median(us for which, us in samples if which == case)
        print(f"  {case:<28} {found[case]:8.2f}")
    return found


def backward_pass() -> Callable[[], None]:
    """A few milliseconds of real training on the CPU, which leave the caches cold."""
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))
    batch = torch.ones(64, 512)
    return lambda: model(batch).sum().backward()
