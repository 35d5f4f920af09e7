"""Resumed runs as other programs read them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.tensorboard_server import fast_loader_scalars
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

import stepwatch

TESTS = Path(__file__).parents[2]


def test_a_run_killed_at_random_moments_ends_like_an_uninterrupted_one():
    soak = [sys.executable, TESTS / "soak.py", "--kills=12", "--exits=0"]
    done = subprocess.run(soak, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "those of an unbroken run" in done.stdout


def test_every_loader_shows_one_value_a_step_after_two_resumes(tmp_path):
    for attempt, (start, end) in enumerate([(0, 50), (25, 40), (30, 60)]):
        with stepwatch.Run(tmp_path, start_step=start, sinks=["tensorboard"]) as run:
            while run.steps < end:
                run.step(loss=attempt)
    expected = [(10, 0), (20, 0), (30, 0.5), (40, 2), (50, 2), (60, 2)]
    assert_every_loader_shows(tmp_path, expected)


def test_every_loader_gets_back_the_steps_that_a_wrong_launch_hid(tmp_path):
    states = []
    for attempt, (resumed, end) in enumerate([(None, 20), (0, 40), (None, 30), (1, 50)]):
        with stepwatch.Run(tmp_path, sinks=["tensorboard"], on_warning=lambda _: None) as run:
            if resumed is not None:
                run.load_state_dict(states[resumed])
            with run.phase("eval") as phase:
                phase.add(loss=attempt)
            while run.steps < end:
                run.step(loss=attempt)
            states.append(run.state_dict())
    assert_every_loader_shows(tmp_path, [(10, 0), (20, 0), (30, 1), (40, 1), (50, 3)])
    assert_every_loader_shows(tmp_path, [(0, 0), (20, 1), (40, 3)], "eval/loss/global")


def assert_every_loader_shows(run_dir, expected, key="loss/global"):
    directory = str(run_dir / "tb")
    assert list(zip(*stepwatch.load(run_dir)[key], strict=True)) == expected
    scalars = event_accumulator.EventAccumulator(directory).Reload().Scalars(key)
    assert [(event.step, event.value) for event in scalars] == expected
    tensors = plugin_event_accumulator.EventAccumulator(directory).Reload().Tensors(key)
    assert [(event.step, event.tensor_proto.float_val[0]) for event in tensors] == expected
    assert fast_loader_scalars(directory, key) == expected


def test_a_step_that_leaps_ahead_after_a_resume_begins_a_new_interval(open_run):
    with open_run() as run:
        for step in (3, 6, 9):
            run.step(step=step, loss=step)
        state = run.state_dict()
    with open_run() as run:
        run.load_state_dict(state)
        for step in (12, 15, 18):
            run.step(step=step, loss=step)
    assert (run.last["steps"], run.last["loss/global"]) == (3, 15)


@pytest.mark.parametrize("kept_bytes", [100, 1500])
def test_tensorboard_gets_hidden_steps_back_even_if_the_last_try_was_killed(
    open_run, tmp_path, kept_bytes
):
    def train(start, steps):
        with open_run(sinks=["tensorboard"], start_step=start, on_warning=len) as run:
            for _ in range(steps):
                run.step(loss=start)

    train(0, 100)
    train(0, 10)
    train(100, 20)
    os.truncate(max(tmp_path.glob("run/tb/*")), kept_bytes)
    train(120, 10)
    curve = stepwatch.load(tmp_path / "run/tb", on_warning=len)["loss/global"]
    assert curve == (list(range(10, 131, 10)), [0] * 10 + [100] * 2 + [120])
