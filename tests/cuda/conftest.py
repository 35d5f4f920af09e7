"""Real torch on a GPU or on the stand-in runtime. `make test-cuda` runs these."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import stand_in
import torch

import stepwatch


def pytest_configure():
    if not torch.cuda.is_available():
        raise pytest.UsageError("torch finds no CUDA device; run these tests with `make test-cuda`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"no test may be skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def idle_device():
    yield
    if stand_in.LOADED:
        stand_in.reset()
    torch.cuda.synchronize()


@pytest.fixture
def records():
    return []


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def open_run(tmp_path, records, warnings):
    """Opens runs whose first step, which is untimed, has set the device up and is done."""
    runs = []

    def open_(**options):
        defaults = {"sinks": [records.append], "on_warning": warnings.append, "log_every": 10**6}
        runs.append(stepwatch.Run(tmp_path / f"run{len(runs)}", **(defaults | options)))
        runs[-1].step(wait=torch.zeros((), device="cuda"))
        runs[-1].flush()
        return runs[-1]

    yield open_
    if stand_in.LOADED:
        stand_in.reset()
    for run in runs:
        run.close()


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a new process, for what a process does only once, or cannot undo."""

    def run(source, status=0):
        preamble = "import pytest, stand_in, torch, stepwatch\n"
        paths = os.pathsep.join([str(Path(__file__).parent), os.environ["PYTHONPATH"]])
        done = subprocess.run(
            [sys.executable, "-c", preamble + textwrap.dedent(source)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
