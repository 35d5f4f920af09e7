"""What `stepwatch run` adds to a step on the training thread, beside trainmeter.

Each contestant runs one small script in a process of its own, in shuffled rounds. The script
prints its median step time; the cost is the median over the rounds of that less the plain one's.
"""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from _figures import Targets
from _rounds import in_shuffled_rounds

ROUNDS = 9
TIMING = """
times = []
for batch in batches:
    step(batch)
    times.append(time.thread_time_ns())
print(statistics.median(b - a for a, b in zip(times[500:], times[501:])) / 1000)
"""
TORCH = """
import statistics, time, torch
layers = [torch.nn.Identity() for _ in range({layers})]
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(), *layers, torch.nn.Linear(4, 2))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
example = {{"inputs": torch.randn(8, 4), "labels": torch.randint(2, (8,))}}
example["about"] = [{{"id": number, "box": [1, 2, 3, 4]}} for number in range({metadata})]
batches = torch.utils.data.DataLoader([example] * 5000, None, collate_fn=lambda batch: batch)

def step(batch):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(batch["inputs"]), batch["labels"]).backward()
    optimizer.step()
"""
JAX = """
import statistics, time, jax
state = [jax.numpy.ones(4) for _ in range({leaves})]
batches = [jax.numpy.ones((8, 4))] * 5000

@jax.jit
def update(state, batch):
    loss, gradient = jax.value_and_grad(lambda weights: ((batch @ weights) ** 2).mean())(state[0])
    return [state[0] - 0.01 * gradient, *state[1:]], loss

def step(batch):
    global state
    state, loss = update(state, batch)
"""
LAUNCHERS = {
    "plain": [],
    "stepwatch": [sys.executable, "-m", "stepwatch", "run", "--"],
    "trainmeter": [sys.executable, "-m", "trainmeter", "--no-web", "--quiet", "--"],
}


def step_us(launcher: str, source: str) -> float:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "train.py").write_text(source + TIMING)
        words = [*LAUNCHERS[launcher], sys.executable, "train.py"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            words, cwd=directory, env=environment, capture_output=True, check=True
        )
        if launcher == "stepwatch" and b"a step is" not in done.stderr:
            raise RuntimeError(f"nothing was recorded: {done.stderr.decode()}")
        return float(done.stdout)


def costs_us(source: str, launchers: list[str]) -> dict[str, float]:
    runs = {name: functools.partial(step_us, name, source) for name in ("plain", *launchers)}
    times = in_shuffled_rounds(runs, ROUNDS)
    print(f"a plain step takes {statistics.median(times['plain']):.1f} us")
    return {
        name: statistics.median(a - b for a, b in zip(times[name], times["plain"], strict=True))
        for name in launchers
    }


def main() -> int:
    targets = Targets()
    costs = costs_us(TORCH, ["stepwatch", "trainmeter"])
    print(f"trainmeter adds {costs['trainmeter']:.1f} us")
    targets.at_most("torch: us added to a step", costs["stepwatch"], 50)
    targets.at_most("torch: that over trainmeter's", costs["stepwatch"] / costs["trainmeter"], 0.5)
    targets.at_most("JAX: us added to a step", costs_us(JAX, ["stepwatch"])["stepwatch"], 50)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
