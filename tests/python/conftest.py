"""Fixtures shared by the Python tests.

They need the extension: `make test` builds it, as does
`cmake --preset dev -DSTEPWATCH_BUILD_PYTHON=ON && ninja -C build/dev _core`.
"""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import warm_python

import stepwatch

# Child processes import the same copy of the package, and the helpers beside the tests.
os.environ["PYTHONPATH"] = os.pathsep.join(
    [str(Path(stepwatch.__file__).parent.parent), str(Path(__file__).parent)]
)
os.environ["JAX_PLATFORMS"] = "cpu"
# A background job ignores Ctrl-C, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def torch_python(tmp_path_factory):
    """Stands for `sys.executable` where a script imports torch, and saves it that time."""
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if is_worker else base) / "warm"
    directory.mkdir(exist_ok=True)
    return warm_python.install(directory, os.getppid() if is_worker else os.getpid())


@pytest.fixture
def clock():
    """A scripted clock, for `Run(..., _clock=clock)`."""
    return stepwatch._core.ScriptedClock()


@pytest.fixture
def records():
    """A list that `open_run`'s sink appends to."""
    return []


@pytest.fixture
def open_run(tmp_path, clock, records):
    """Opens runs on the scripted clock, with no warmup and `records` as their only sink."""
    runs = []

    def open_(**options):
        defaults = {"sinks": [records.append], "untimed_steps": 0, "_clock": clock}
        runs.append(stepwatch.Run(tmp_path / "run", **(defaults | options)))
        return runs[-1]

    yield open_
    for run in runs:
        run.close()


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a new process, in `tmp_path`, and checks its exit status."""

    def run(source, *arguments, status=0):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        command = [sys.executable, path, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def python_calls():
    """Calls a native function, and returns the names of the Python functions that it ran."""

    def run(function, **keywords):
        names = []
        sys.setprofile(
            lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name)
        )
        function(**keywords)
        sys.setprofile(None)
        return names

    return run
