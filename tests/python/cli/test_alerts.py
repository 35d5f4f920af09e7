"""`stepwatch watch --exec` goes on for as long as there may be something to tell."""

import json
import signal
import subprocess
import sys

import pytest
from helpers.command_line import PROGRAM, wait_until

import stepwatch


class Watcher:
    def __init__(self, directory):
        self._alerts = directory / "alerts"
        words = ["nohup", PROGRAM, "watch", "run", "--exec", "cat >> alerts"]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        self.process = subprocess.Popen(words, cwd=directory, text=True, **streams)
        assert self.process.stdout.readline().startswith("running")

    def told(self):
        lines = self._alerts.read_text().split("\n")[:-1] if self._alerts.exists() else []
        return [json.loads(line)["kind"] for line in lines]


@pytest.fixture
def watch(tmp_path):
    watchers = []

    def start():
        watchers.append(Watcher(tmp_path))
        return watchers[-1]

    yield start
    for watcher in watchers:
        with watcher.process:
            watcher.process.kill()


@pytest.fixture
def attempt(tmp_path):
    def open_(**options):
        run = stepwatch.Run(tmp_path / "run", sinks=[], on_warning=len, **options)
        run.step(loss=2.0)
        run.flush()
        return run

    return open_


def test_it_outlasts_a_logout_and_its_output(attempt, watch):
    with pytest.raises(KeyError), attempt():
        watcher = watch()
        watcher.process.send_signal(signal.SIGHUP)
        for _ in range(2):
            wait_until(lambda: watcher.process.stdout.readline().startswith("running"))
        watcher.process.stdout.close()
        raise KeyError
    assert (watcher.process.wait(60), watcher.told()) == (0, ["died"])


@pytest.mark.parametrize(
    ("total_steps", "error"), [(100, None), (None, KeyboardInterrupt()), (None, SystemExit(143))]
)
def test_it_waits_for_a_preempted_run_to_be_resumed(attempt, watch, total_steps, error):
    run = attempt(total_steps=total_steps)
    watcher = watch()
    run.__exit__(None, error, None)
    assert "for when it is resumed" in watcher.process.stderr.readline()
    with pytest.raises(KeyError), attempt(start_step=1) as run:
        run.step(loss=float("nan"))
        raise KeyError
    deaths = ["died"] * (1 + isinstance(error, SystemExit))
    assert (watcher.process.wait(60), sorted(watcher.told())) == (0, [*deaths, "nonfinite"])


def test_it_tells_of_a_process_that_fails_after_its_run_has_closed(watch, tmp_path):
    source = "import stepwatch; run = stepwatch.Run('run', sinks=[]); run.step(); run.flush()\n"
    source += "input('\\n'); run.close(); input('\\n'); exit(1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as job:
        job.stdout.readline()
        watcher = watch()
        job.stdin.write(b"\n")
        while not watcher.process.stdout.readline().startswith("finished"):
            assert watcher.process.poll() is None
        job.stdin.write(b"\n")
    assert (watcher.process.wait(60), watcher.told()) == (0, ["died"])


def test_it_outlasts_a_directory_that_is_away_for_a_while(attempt, watch, tmp_path):
    with pytest.raises(KeyError), attempt():
        watcher = watch()
        (tmp_path / "run/journal").rename(tmp_path / "run/away")
        assert "trying again" in watcher.process.stderr.readline()
        (tmp_path / "run/away").rename(tmp_path / "run/journal")
        raise KeyError
    assert (watcher.process.wait(60), watcher.told()) == (0, ["died"])
