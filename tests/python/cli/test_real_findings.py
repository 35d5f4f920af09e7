"""Faults planted in real processes, on the real clock, are the report's first finding."""

import shutil
from pathlib import Path

import pytest
from helpers.command_line import command, report
from helpers.launch import launch, torchrun

EXPECTED = {
    "input_bound": {"kind": "input_bound", "phase": "data"},
    "slow_loader": {"kind": "straggler", "rank": 1, "phase": "data"},
    "slow_device": {"kind": "straggler", "rank": 1, "phase": "forward"},
    "imbalance": {"kind": "imbalance"},
    "periodic": {"kind": "periodic", "period": 8, "phase": "data"},
    "spike": {"kind": "spike", "step": 20},
    "shift": {"kind": "shift", "step": pytest.approx(21, abs=2)},
    "gc": {"kind": "gc", "rank": 1},
    "pause_heavy": {"kind": "pause_heavy", "phase": "eval"},
    "nonfinite": {"kind": "nonfinite", "rank": 1, "step": 35},
    "hang": {"kind": "hang", "rank": 1, "step": 30, "phase": "data"},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, torch_python):
    directory = tmp_path_factory.mktemp("faults")
    job = Path(__file__).parents[1] / "helpers/planted_faults.py"
    launch(torchrun(torch_python, 2), 2, job, directory, *EXPECTED)
    return directory


def assert_first_finding(path, expected):
    findings = report(path)["findings"]
    assert findings, command("report", path)
    assert {key: findings[0].get(key) for key in expected} == expected, findings
    assert findings[0].get("rank") == expected.get("rank"), findings


@pytest.mark.parametrize("fault", EXPECTED)
def test_the_planted_fault_comes_first(runs, fault):
    assert_first_finding(runs / fault, EXPECTED[fault])


@pytest.mark.parametrize("fault", ["slow_loader", "slow_device", "gc", "nonfinite", "hang"])
def test_rank_zeros_journal_is_enough(runs, tmp_path, fault):
    ignore = shutil.ignore_patterns("rank_1.*")
    shutil.copytree(runs / fault / "journal", tmp_path / "journal", ignore=ignore)
    assert_first_finding(tmp_path, EXPECTED[fault])
    assert report(tmp_path)["totals"] == {"tokens": 40 * 2 * 100}


def test_compare_names_the_slow_loader(runs):
    text = command("compare", runs / "nonfinite", runs / "input_bound", status=1)
    assert '"data" accounts for it' in text


def test_a_new_batch_shape_is_a_recompile(script, tmp_path):
    script("""
        import time
        import jax, numpy as np, stepwatch

        @jax.jit
        def train(x):
            for _ in range(20):
                x = jax.numpy.tanh(x @ x.T @ x)
            return x.mean()

        with stepwatch.Run("run", sinks=[]) as run:
            for step in range(1, 61):
                time.sleep(0.002)
                run.step(loss=train(np.ones((8 if step < 39 else 9, 4), np.float32)))
    """)
    assert_first_finding(tmp_path / "run", {"kind": "recompile", "step": 39})
