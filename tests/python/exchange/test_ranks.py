"""One suite on all four transports, with real processes."""

import importlib
import json
import signal
import sys
from pathlib import Path

import pytest
from helpers.launch import launch, mpirun, torchrun

import stepwatch

JOB = Path(__file__).parents[1] / "helpers/ranks_job.py"


@pytest.fixture
def python(transport, torch_python):
    return torch_python if transport == "torch" else sys.executable


def read_records(run_dir):
    return [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


def subset(record, expected):
    return {key: record.get(key) for key in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("transport", ["dir", "torch", "jax", "mpi"])
def test_every_transport_gives_the_same_figures(transport, tmp_path, python):
    launcher = {"torch": torchrun(python, 3), "mpi": mpirun(3)}.get(transport)
    errors = launch(launcher, 3, JOB, transport, tmp_path, "suite")
    assert "stepwatch:" not in errors
    assert "local: loss 2.0000  global: loss 3.8000" in errors

    def kept(name):
        return json.loads((tmp_path / f"{name}.json").read_text())

    phase, interval = read_records(tmp_path / "pooled")
    figures = {"loss/global": 3.8, "loss/local": 2, "loss/max": 4, "a/global": 2.8, "b/global": 4}
    assert subset(interval, figures | {"ranks": 3, "tokens_per_s/global": 100 / 6})
    figures = {"ranks": 2, "eval/bytes/global": 2002, "eval/bpb/global": 1.00888}
    assert subset(phase, figures)
    assert subset(kept("result2"), figures | {"eval/bytes/local": 1001})
    own_disk = tmp_path if transport == "dir" else tmp_path / "disk1"
    curves = stepwatch.load(own_disk / "pooled/tb/rank_1")
    assert curves["loss/local"][1] + curves["loss/global"][1] == pytest.approx([4, 3.8])

    assert subset(read_records(tmp_path / "pipeline")[0], {"loss/global": 2.5, "tokens/global": 5})
    assert read_records(tmp_path / "sharded")[0]["tokens/global"] == 4096
    uneven = [(r["step"], r["ranks"], r["tokens/total"]) for r in read_records(tmp_path / "uneven")]
    assert uneven == [(10, 3, 30), (20, 2, 50), (30, 2, 65)]

    for rank in range(3):
        with stepwatch.Run(tmp_path / f"alone{rank}", sinks=[]) as run:
            run.load_state_dict(kept(f"state{rank}"))
            run.step(loss=5, tokens=5000)
        assert subset(run.last, {"step": 16, "tokens/total": 50_000, "loss/global": 2})
    # The others may have gone on to the last run by the time that rank 0 looks.
    assert [key for key in kept("keys0") if "/5/" not in key and "uneven" not in key] == []


@pytest.mark.parametrize("transport", ["dir", "torch"])
def test_a_killed_rank_is_named_and_falsifies_nothing(transport, tmp_path, python):
    statuses = [0, 0, -signal.SIGKILL]
    errors = launch(None, 3, JOB, transport, tmp_path, "killed", statuses=statuses, python=python)
    assert errors.count("rank 2 did not report step 30") == 1
    records = read_records(tmp_path / "killed")
    found = [(r["ranks"], r["loss/global"], r.get("tokens_per_s/global")) for r in records]
    assert found == [(3, 1, 3), (3, 1, 3), (2, 1, None), (2, 1, None)]


@pytest.mark.parametrize("transport", ["dir", "torch", "jax", "mpi"])
def test_a_broken_transport_comes_back_and_nothing_is_lost(transport, tmp_path, python):
    launcher = mpirun(3) if transport == "mpi" else None
    launch(launcher, 3, JOB, transport, tmp_path, "cut", python=python)
    found = [(r["step"], r["ranks"], r["tokens/total"]) for r in read_records(tmp_path / "cut")]
    assert found == [(step, 3, 3 * step) for step in (10, 20, 30, 40)]


def test_a_torchrun_restart_is_a_new_attempt(tmp_path, torch_python):
    launcher = torchrun(torch_python, 2, "--max-restarts=1")
    errors = launch(launcher, 2, JOB, "torch", tmp_path, "restarted")
    assert "AssertionError" not in errors
    curves = stepwatch.load(tmp_path / "restarted")
    assert curves["loss/global"] == ([10, 20, 30], [1, 2, 3])
    assert curves["attempt"][1] == [0, 1, 1]
    assert curves["tokens/total"][1] == [20, 40, 60]


def test_dtensors_and_unfinished_collectives_need_no_wait(tmp_path, torch_python):
    launch(None, 2, JOB, "torch", tmp_path, "tensors", python=torch_python)
    records = read_records(tmp_path / "tensors")
    # An older torch cannot finish the last, which the trainer never waits for.
    last = (2, 2) if importlib.import_module("torch").__version__ >= "2.11" else (None, None)
    assert [(r.get("loss/global"), r.get("loss/local")) for r in records] == [
        (1.5, 1),
        (3, 3),
        last,
    ]
    assert records[0]["same/global"] == 7
