"""Kills and resumes a run at random moments, and compares it with one that was left alone.

It then ends JAX interpreters with work in flight. Run it with `make soak`.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stepwatch

COMPARED = ("loss/global", "bpb/global", "acc/global", "steps", "tokens/global", "tokens/total")


def train(root, last_step, pace_s):
    """A trainer whose values depend only on the step, with a checkpoint every 37 steps."""
    checkpoint = root / "checkpoint.json"
    with stepwatch.Run(root / "run", sinks=["jsonl", "tensorboard"]) as run:
        if checkpoint.exists():
            run.load_state_dict(json.loads(checkpoint.read_text()))
        for step in run.data(range(run.steps + 1, last_step + 1)):
            time.sleep(pace_s)
            tokens = 1000 + step % 97
            run.step(loss=2 + math.sin(step), tokens=tokens, bytes=4 * tokens, acc=step % 5)
            if step % 25 == 0:
                with run.phase("eval") as phase:
                    phase.add(loss=math.cos(step) ** 2)
            if step % 37 == 0:
                with run.phase("checkpoint"):
                    draft = checkpoint.with_suffix(".new")
                    draft.write_text(json.dumps(run.state_dict()))
                    draft.replace(checkpoint)


def kill_and_resume(root, kills, seed):
    rng = random.Random(seed)
    for _ in range(kills):
        command = [sys.executable, __file__, "--child", root]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            child.stdout.readline()
            # Some die while the run opens, and some outlive a heartbeat.
            time.sleep(rng.uniform(0, rng.choice([0.02, 0.15, 0.15, 0.15, 1.2])))
            child.kill()


def differences(found, expected, keys, tolerance):
    for key in keys:
        (steps, values), (right_steps, right_values) = found[key], expected[key]
        if steps != right_steps:
            yield f"{key}: {len(steps)} points where {len(right_steps)} are due"
        elif not all(
            math.isclose(a, b, rel_tol=tolerance) for a, b in zip(values, right_values, strict=True)
        ):
            yield f"{key}: the values differ"


def soak(root, kills, seed):
    """Returns the number of steps, and how the killed run differs from the whole one."""
    killed, whole = root / "killed", root / "whole"
    killed.mkdir()
    kill_and_resume(killed, kills, seed)
    saved = killed / "checkpoint.json"
    last_step = 2000 + (json.loads(saved.read_text())["step"] if saved.exists() else 0)
    for directory in (killed, whole):
        train(directory, last_step, 0)
    expected = stepwatch.load(whole / "run")
    keys = (*COMPARED, "eval/loss/global")
    faults = list(differences(stepwatch.load(killed / "run"), expected, keys, 1e-12))
    faults += differences(stepwatch.load(killed / "run/metrics.jsonl"), expected, keys, 1e-12)
    faults += differences(stepwatch.load(killed / "run/tb"), expected, keys, 1e-6)
    return last_step, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--exits", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(flush=True)
        train(args.child, 10**9, 0.001)
        return 1

    sys.path.insert(0, os.fspath(Path(__file__).with_name("python")))
    from helpers.exits import exit_with_work_in_flight

    with tempfile.TemporaryDirectory() as root:
        steps, faults = soak(Path(root), args.kills, args.seed)
        print(f"{args.kills} kills over {steps} steps: {faults or 'the same curves and totals'}")
        unclean = exit_with_work_in_flight("jax", args.exits, root)
        print(f"{args.exits - len(unclean)} of {args.exits} exits were clean", *unclean, sep="\n")
    return 1 if faults or unclean else 0


if __name__ == "__main__":
    sys.exit(main())
