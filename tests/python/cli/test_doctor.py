"""`stepwatch doctor` on the CPU. tests/cuda runs it on a GPU or the stand-in."""

import functools
import re
import subprocess
import sys
import types

import pytest
from helpers.command_line import PROGRAM

from stepwatch._doctor import check, workloads


def doctor(*arguments, before=""):
    code = f"import sys; {before or 'pass'}; from stepwatch.__main__ import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "doctor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_it_says_what_it_found_and_its_status_follows_its_verdict(framework):
    done = doctor(framework)
    assert done.stdout.startswith(framework), done.stderr
    for row in ("device +cpu", "stepwatch's error +[0-9.]+%", "cost +[0-9]+ us"):
        assert re.search(row, done.stdout), done.stdout
    # A busy machine can spoil the blocking timers, but not the values.
    assert done.returncode == (0 if "The timing is right" in done.stdout else 1)
    assert "recorded values" not in done.stdout


class ScriptedWork:
    """A device that takes `true_s` for each unit, and tells stepwatch `told_s`."""

    version, method, caveat = "1.0", "a script", None

    def __init__(self, clock, true_s, told_s, wrong_value=False):
        self._clock, self._true_s, self._told_s = clock, true_s, told_s
        self._wrong_value = wrong_value
        self.now_s = self._launches = 0

    def launch(self, amount):
        self._launches += 1
        self.now_s += self._true_s(amount)
        self._clock.advance(self._told_s(amount))
        return workloads.Launched(1 if self._wrong_value else self._launches, None)


@pytest.mark.parametrize(
    ("told_s", "wrong_value", "verdict"),
    [
        (lambda amount: amount * 0.01005, False, "The timing is right."),
        (lambda amount: amount * 0.0102, False, "off: the mean is off by more than 1%."),
        (lambda amount: 0.075, False, "off: steps are off by more than 5%."),
        (lambda amount: amount * 0.01, True, "off: the recorded values are not those given."),
    ],
)
def test_the_verdict_on_a_scripted_device(monkeypatch, capsys, clock, told_s, wrong_value, verdict):
    work = ScriptedWork(clock, lambda amount: amount * 0.01, told_s, wrong_value)
    monkeypatch.setitem(check.WORKLOADS, "scripted", lambda: work)
    monkeypatch.setattr(check, "time", types.SimpleNamespace(perf_counter=lambda: work.now_s))
    monkeypatch.setattr(check, "Run", functools.partial(check.Run, _clock=clock))
    assert check.check("scripted") == (0 if "right" in verdict else 1)
    printed = capsys.readouterr().out
    assert "20 steps of 50 and 100 ms" in printed
    assert printed.endswith(verdict + "\n")


def test_without_a_framework_it_exits_with_2_and_says_what_it_needs():
    done = doctor(before="import importlib.util; importlib.util.find_spec = lambda name: None")
    assert (done.returncode, done.stdout) == (2, "")
    assert "doctor needs torch or jax" in done.stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise OSError('libfoo is missing')", "OSError: libfoo is missing"),
        ("import os; os.abort()", "status -6"),
        ("import os; os._exit(1)", "status 1"),
    ],
)
def test_a_broken_framework_is_not_called_wrong_timing(tmp_path, source, cause):
    (tmp_path / "torch.py").write_text(source)
    done = doctor("torch", before=f"sys.path.insert(0, {str(tmp_path)!r})")
    assert done.returncode == 2
    assert "torch could not be checked" in done.stderr
    assert cause in done.stderr


def test_bad_usage_gets_one_line():
    done = doctor("keras")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "keras" in done.stderr


def test_the_native_command_points_to_the_python_package():
    done = subprocess.run([PROGRAM, "doctor"], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "python -m stepwatch doctor" in done.stderr
