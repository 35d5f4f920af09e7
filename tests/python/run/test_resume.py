"""Resumed runs as other programs read them, and the formats of earlier releases."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.command_line import command, report
from helpers.tensorboard_server import fast_loader_scalars
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

import stepwatch

TESTS = Path(__file__).parents[2]


def test_a_run_killed_at_random_moments_ends_like_an_uninterrupted_one():
    soak = [sys.executable, TESTS / "soak.py", "--kills=12", "--exits=0"]
    done = subprocess.run(soak, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "the same curves and totals" in done.stdout


def test_every_loader_shows_one_value_a_step_after_two_resumes(tmp_path):
    for attempt, (start, end) in enumerate([(0, 50), (25, 40), (30, 60)]):
        with stepwatch.Run(tmp_path, start_step=start, sinks=["tensorboard"]) as run:
            while run.steps < end:
                run.step(loss=attempt)
    expected = [(10, 0), (20, 0), (30, 0.5), (40, 2), (50, 2), (60, 2)]
    directory = str(tmp_path / "tb")
    assert list(zip(*stepwatch.load(tmp_path)["loss/global"], strict=True)) == expected
    scalars = event_accumulator.EventAccumulator(directory).Reload().Scalars("loss/global")
    assert [(event.step, event.value) for event in scalars] == expected
    tensors = plugin_event_accumulator.EventAccumulator(directory).Reload().Tensors("loss/global")
    assert [(event.step, event.tensor_proto.float_val[0]) for event in tensors] == expected
    assert fast_loader_scalars(directory, "loss/global") == expected


@pytest.mark.parametrize(
    ("ending", "status", "state", "error"),
    [
        ("with run: raise MemoryError('secret')", 1, "failed", "MemoryError"),
        ("raise MemoryError('secret')", 1, "failed", "MemoryError"),
        ("with run: raise KeyboardInterrupt", -signal.SIGINT, "interrupted", "KeyboardInterrupt"),
        ("with run: raise SystemExit(3)", 3, "failed", "SystemExit"),
        ("with run: raise SystemExit(0)", 0, "finished", None),
        ("try: 1 / 0\nfinally: run.close()", 1, "failed", "ZeroDivisionError"),
        ("try: next(iter([]))\nexcept StopIteration: run.close()", 0, "finished", None),
        (
            "class SIGTERMException(SystemExit): ...\nwith run: raise SIGTERMException",
            0,
            "interrupted",
            "SIGTERMException",
        ),
        ("run.close(); raise MemoryError", 1, "finished", None),
    ],
)
def test_the_report_says_how_an_attempt_ended(script, tmp_path, ending, status, state, error):
    script(f"import stepwatch; run = stepwatch.Run('run'); run.step()\n{ending}", status=status)
    found = report(tmp_path / "run")
    assert (found["state"], found.get("error")) == (state, error)
    assert found["verdict"].startswith("The run failed after step 1") == (state == "failed")
    assert "secret" not in json.dumps(found)
    assert command("watch", tmp_path / "run").startswith(state)

    stepwatch.Run(tmp_path / "run", start_step=1, sinks=[]).close()
    assert report(tmp_path / "run")["state"] == "finished"


def test_an_exception_from_before_a_run_opened_is_not_its_own(tmp_path):
    try:
        raise MemoryError
    except MemoryError:
        stepwatch.Run(tmp_path, sinks=[]).close()
    assert report(tmp_path)["state"] == "finished"


def test_a_version_1_run_opens_whole_and_goes_on(tmp_path):
    """It has two attempts: one rank that fails, then two. metrics.jsonl was written live."""
    run_dir = shutil.copytree(TESTS / "fixtures/v1/run", tmp_path / "run")
    curves = stepwatch.load(run_dir)
    points = 0
    for line in (run_dir / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        if record["attempt"] == 0 and record["step"] > 15:
            continue
        for key in record.keys() - {"step", "time", "phase", "attempt", "ranks"}:
            points += 1
            assert (record["step"], pytest.approx(record[key])) in zip(*curves[key], strict=True)
    assert points > 100
    assert curves["loss/global"] == ([10, 20, 30], pytest.approx([5.5, 49 / 3, 25.5]))

    with stepwatch.Run(run_dir, start_step=30, sinks=[]) as run:
        run.step(tokens=1)
    assert (run.last["attempt"], run.last["tokens/total"]) == (2, 451)


def test_a_version_1_state_restores(open_run):
    with open_run() as run:
        run.load_state_dict(json.loads((TESTS / "fixtures/v1/state.json").read_text()))
        run.step(loss=22, tokens=10)
    found = [run.last[key] for key in ("step", "loss/global", "tokens/total", "lr/global")]
    assert found == [16, 14.5, 160, 0.5]
    assert len(run.history("step")) == 16
