"""Findings while a real process trains, and after it has died."""

import json
import shlex
import subprocess
import sys
import threading

import pytest
from helpers.command_line import PROGRAM, command, report, wait_until

import stepwatch


def diverge(run, clock):
    for step in range(1, 201):
        clock.advance(0.1)
        run.step(loss=2.0 if step < 150 else 500.0)
    run.flush()


def test_a_finding_comes_once_and_is_the_reports(open_run, clock, tmp_path):
    given, warnings = [], []
    run = open_run(on_finding=given.append, on_warning=warnings.append)
    diverge(run, clock)
    wait_until(lambda: given)
    run.close()
    assert given == run.findings == stepwatch.report(tmp_path / "run")["findings"]
    assert [(found["kind"], found["step"]) for found in given] == [("diverged", 150)]
    assert [warning.partition(":")[0] for warning in warnings] == ["diverged"]


def test_a_handler_that_hangs_holds_up_neither_steps_nor_findings_nor_close(open_run, clock):
    entered, release, warnings = threading.Event(), threading.Event(), []
    run = open_run(on_finding=lambda _: (entered.set(), release.wait()), on_warning=warnings.append)
    diverge(run, clock)
    assert entered.wait(120)
    run.step(loss=float("nan"))
    run.close()
    release.set()
    assert [found["kind"] for found in run.findings] == ["diverged", "nonfinite"]
    assert "close stopped waiting for on_finding" in warnings


def test_findings_go_on_after_a_burst_of_quick_steps(tmp_path):
    warnings = []
    with stepwatch.Run(tmp_path, sinks=[], on_warning=warnings.append) as run:
        for step in range(150_000):
            run.step()
            if step % 30_000 == 0:
                run.flush()
        for step in range(200):
            run.step(loss=2.0 if step < 150 else 500.0)
        wait_until(lambda: any(warning.startswith("diverged") for warning in warnings))


def test_a_handler_that_cannot_be_called_is_refused_by_name(tmp_path):
    with pytest.raises(TypeError, match="on_finding"):
        stepwatch.Run(tmp_path, on_finding="mail me")


FAILING = """\
import json, stepwatch

def load_shard():
    return json.loads("hunter2")

with stepwatch.Run("run", sinks=[], on_finding=lambda found: print(found["kind"])) as run:
    for _ in range(30):
        run.step(loss=1.0)
    load_shard()
"""


def test_an_exception_gives_its_type_and_place_and_not_its_message(script, tmp_path):
    assert script(FAILING, status=1).stdout == "died\n"
    died = report(tmp_path / "run")["findings"][0]
    assert (died["kind"], died["step"]) == ("died", 30)
    assert (died["where"][0]["function"], died["where"][0]["line"]) == ("load_shard", 4)
    assert "JSONDecodeError" in died["text"]
    assert b"Expecting value" not in next(tmp_path.glob("run/journal/*")).read_bytes()
    assert "died" in command("check", tmp_path / "run", status=1)


HOSTILE = "grad $(touch ran) `touch ran`'; touch ran; '\"; touch ran #"
SILENCED = f"""\
import sys, stepwatch
run = stepwatch.Run("run", sinks=[])
for step in range(1, 101):
    run.step(loss=1.0, **{{{HOSTILE!r}: 1.0 if step < 50 else float("inf")}})
run.flush()
print(flush=True)
sys.stdin.read()
"""


def test_watch_runs_a_command_for_each_finding_and_for_silence(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    alerts = tmp_path / "alerts"
    with subprocess.Popen([sys.executable, "-c", SILENCED], **pipes) as job:
        job.stdout.readline()
        words = [PROGRAM, "watch", "run", "--exec", f"cat >> {shlex.quote(str(alerts))}"]
        with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.DEVNULL) as watch:
            try:
                wait_until(alerts.exists)
                job.kill()
                wait_until(lambda: alerts.read_text().count("\n") == 2)
                assert watch.poll() is None  # A job that was killed may be resumed.
            finally:
                job.kill()
                watch.terminate()
    found = [json.loads(line) for line in alerts.read_text().splitlines()]
    assert [(each["kind"], each["step"]) for each in found] == [("nonfinite", 50), ("died", 100)]
    assert HOSTILE in found[0]["text"]
    assert (watch.returncode, (tmp_path / "ran").exists()) == (0, False)
