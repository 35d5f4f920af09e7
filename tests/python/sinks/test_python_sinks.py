"""The user's own sinks, and the built-in ones as Python sees them."""

import collections
import json
import math

import numpy as np
import pytest

import stepwatch


def test_a_sink_object_is_told_of_the_run_and_one_that_raises_is_survived(tmp_path, capfd):
    calls = []

    class Recorder(stepwatch.Sink):
        def open(self, info):
            calls.append((info.attempt, info.config))

        def first_step(self, step, seconds):
            calls.append(step)

        def write(self, record):
            calls.append(record["loss/global"])

        def close(self):
            calls.append("closed")

    def broken(record):
        raise SystemExit("no tracker")

    with stepwatch.Run(tmp_path, sinks=[broken, Recorder()], log_every=1, config={"a": 1}) as run:
        run.step(loss=2)
        run.step(loss=3)
    assert calls == [(0, {"a": 1}), 1, 2, 3, "closed"]
    assert capfd.readouterr().err.count("sink 'broken' failed: SystemExit: no tracker") == 1


def test_on_a_terminal_a_line_replaces_a_progress_bar_and_fits_the_width(script):
    shown = script("""
        import fcntl, os, struct, termios, stepwatch
        os.environ.update(TERM="xterm", NO_COLOR="1")
        screen, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
        os.dup2(terminal, 2)
        os.write(2, b"40%|####")
        with stepwatch.Run("run") as run:
            run.step(loss=2, lr=0.5, grad_norm=1)
        text = b""
        while text.count(b"\\n") < 2:
            text += os.read(screen, 4096)
        print(ascii(text))
    """).stdout
    assert r"40%|####\r\x1b[Kstep     1  first step" in shown
    assert r"step     1  loss 2.0000  lr 0.5\r\n" in shown


def test_every_sink_and_load_agree_and_json_is_strict(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    name = 'a"\\</b>é'
    with stepwatch.Run(tmp_path, log_every=4, step_time_every=6) as run:
        for step in run.data(range(1, 14)):
            run.step(loss=1 / step, tokens=step, odd=math.inf, **{name: step})
        with run.phase("eval") as phase:
            phase.add(loss=0.5, **{name: 1})
        run.log({"late": {"score": 7}}, step=4)

    points = collections.defaultdict(list)
    for line in (tmp_path / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line, parse_constant=pytest.fail)
        for key in record.keys() - {"step", "time", "phase", "attempt", "ranks"}:
            points[key].append((record["step"], float(record[key])))
    assert points[f"{name}/global"][0] == (4, 3.0)
    events = EventAccumulator(str(tmp_path / "tb")).Reload()
    curves = stepwatch.load(tmp_path)
    assert set(events.Tags()["scalars"]) - {"attempt", "ranks"} == set(points)
    assert set(curves) - {"attempt", "ranks", "time"} == set(points)
    for key, expected in points.items():
        assert list(zip(*curves[key], strict=True)) == expected
        stored = [(event.step, event.value) for event in events.Scalars(key)]
        assert stored == [(step, np.float32(value)) for step, value in expected]
