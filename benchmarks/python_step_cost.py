"""What a step costs from Python, beside TorchTNT's timer and torch's SummaryWriter.

A step is a data fetch and five values. Bursts of each are interleaved.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable

from _figures import Targets, p50_p99
from torch.utils.tensorboard import SummaryWriter
from torchtnt.utils.timer import BoundedTimer

import stepwatch

BURST = 5000
NAMES = ("loss", "tokens", "bytes", "lr", "grad_norm")


def burst_ns(step: Callable[[], object]) -> list[int]:
    clock = time.perf_counter_ns
    samples = []
    for _ in range(BURST):
        start = clock()
        step()
        samples.append(clock() - start)
    return samples


def stepper(run: stepwatch.Run) -> Callable[[], None]:
    data = run.data(itertools.repeat(None))

    def step() -> None:
        next(data)
        run.step(loss=2.1, tokens=4096, bytes=17_000, lr=3e-4, grad_norm=0.7)

    return step


def check_nothing_dropped(directory: str) -> None:
    if "dropped/global" in stepwatch.load(directory):
        raise RuntimeError("steps or records were dropped")


def training_thread(targets: Targets, directory: str) -> None:
    timer = BoundedTimer(lower_bound=5000, upper_bound=10_000, cuda_sync=False)
    batches = itertools.repeat(None)

    def two_spans() -> None:
        with timer.time("data"):
            next(batches)
        with timer.time("step"):
            pass

    with stepwatch.Run(directory, sinks=["jsonl", "tensorboard"]) as run:
        loops = {"nothing": lambda: None, "TorchTNT": two_spans, "stepwatch": stepper(run)}
        samples: dict[str, list[int]] = {name: [] for name in loops}
        for _ in range(40):
            for name, step in loops.items():
                samples[name] += burst_ns(step)
            run.flush()
    check_nothing_dropped(directory)
    harness = p50_p99(samples.pop("nothing"))[0]
    costs = {name: [ns - harness for ns in p50_p99(found)] for name, found in samples.items()}
    for name, (p50, p99) in costs.items():
        print(f"{name:<10} p50 {p50 / 1e3:.2f} us  p99 {p99 / 1e3:.2f} us")
    ratio = costs["TorchTNT"][0] / costs["stepwatch"][0]
    targets.at_least("training thread: times under TorchTNT", ratio, 5)


def all_threads(targets: Targets, directory: str) -> None:
    ours = theirs = 0.0
    rounds = 4
    for round_ in range(rounds):
        start = time.process_time()
        with SummaryWriter(f"{directory}/peer{round_}") as writer:
            for number in range(BURST):
                for name in NAMES:
                    writer.add_scalar(name, 2.1, number)
        middle = time.process_time()
        own = f"{directory}/run{round_}"
        with stepwatch.Run(own, log_every=1, sinks=["jsonl", "tensorboard"]) as run:
            step = stepper(run)
            for _ in range(BURST):
                step()
        theirs += middle - start
        ours += time.process_time() - middle
        check_nothing_dropped(own)
    scale = 1e6 / rounds / BURST
    print(f"CPU a step: SummaryWriter {theirs * scale:.0f} us, stepwatch {ours * scale:.1f} us")
    targets.at_least("all threads at log_every=1: times under SummaryWriter", theirs / ours, 20)


def main() -> int:
    targets = Targets()
    for measure in (training_thread, all_threads):
        with tempfile.TemporaryDirectory() as directory:
            measure(targets, directory)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
