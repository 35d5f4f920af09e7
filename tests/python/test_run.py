"""The Python front of a one-rank run."""

import argparse
import collections
import dataclasses
import gc
import json
import math
import random
import sys
import threading
import time
import weakref
from concurrent.futures import Future
from fractions import Fraction

import numpy as np
import pytest

import stepwatch


class Loader:
    """Three batches, each a quarter of a second in the making."""

    batch_size = 8

    def __init__(self, clock):
        self.clock = clock

    def __len__(self):
        return 3

    def __iter__(self):
        for batch in range(3):
            self.clock.advance(0.25)
            yield batch


def test_data_works_with_for_next_and_len_and_forwards_attributes(open_run, clock, records):
    run = open_run()
    loader = Loader(clock)
    data = run.data(loader)
    for _ in range(2):
        for _ in data:
            run.step()
    assert [next(data), next(data)] == [0, 1]
    run.step()
    data.epoch = 4
    assert (len(data), data.batch_size, loader.epoch) == (3, 8, 4)
    assert run.data(x for x in ())
    run.close()
    assert run.history("data") == [(step, 0.25) for step in range(1, 7)] + [(7, 0.5)]


def test_a_loaders_exception_is_its_own_and_ends_the_wait(open_run, clock):
    def broken():
        clock.advance(1)
        raise KeyError("shard")
        yield

    run = open_run()
    with pytest.raises(KeyError, match="shard"):
        next(run.data(broken()))
    clock.advance(5)
    run.step()
    run.flush()
    assert run.history("data") == [(1, 1.0)]


def test_plain_numbers_take_no_python_frame(open_run, python_calls):
    run = open_run()
    run.step()
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        for _ in run.data([1, 2]):
            with run.phase("forward") as forward:
                forward.add(loss=1.0)
            run.add(loss=2.0, tokens=3)
            run.step(lr=0.1, norms={"a": 1})
    finally:
        sys.setprofile(None)
    assert frames == []


def test_a_phase_is_recorded_if_its_body_raises_and_can_be_used_again(open_run, clock):
    run = open_run()
    phase = run.phase("sample", pause=True)
    with pytest.raises(ZeroDivisionError), phase:
        clock.advance(2)
        phase.add(loss=1 / 0)
    phase.begin()
    phase.add(score=0.5)
    clock.advance(3)
    phase.end()
    assert phase.result()["sample/score/global"] == 0.5
    assert run.history("sample") == [(0, 2.0), (0, 3.0)]


def test_numpy_values_nested_dicts_and_none(open_run, records):
    run = open_run()
    run.step(
        loss=np.float16(1.5),
        tokens=np.array([2**53 + 1]),
        samples=np.uint8(200),
        bytes=None,
        step=np.int64(7),
        norm=collections.OrderedDict(layer={0: np.float32(2), "head": Fraction(1, 4)}),
        **{f"k{i}": np.bool_(True) for i in range(9)},
    )
    run.close()
    (record,) = records
    assert record["step"] == 7
    assert record["tokens/global"] == 2**53 + 1
    assert (record["loss/global"], record["samples/global"], record["k8/global"]) == (1.5, 200, 1)
    assert (record["norm/layer/0/global"], record["norm/layer/head/global"]) == (2, 0.25)
    assert "bytes/global" not in record


@pytest.mark.parametrize("seed", range(20))
def test_any_split_into_batches_and_steps_matches_exact_arithmetic(open_run, records, seed):
    rng = random.Random(seed)
    kind = rng.choice([float, np.float32, np.float16])
    entries = [
        (kind(rng.lognormvariate(0, 2)), rng.randrange(10 ** rng.randint(1, 12)), rng.randrange(99))
        for _ in range(300)
    ]
    run = open_run(log_every=10**6)
    for loss, tokens, size in entries:
        (run.step if rng.random() < seed / 20 else run.add)(loss=loss, tokens=tokens, bytes=size)
    run.step()
    run.close()
    nats = sum(Fraction(float(loss)) * tokens for loss, tokens, _ in entries)
    tokens, size = (sum(entry[i] for entry in entries) for i in (1, 2))
    assert records[0]["tokens/global"] == tokens
    assert records[0]["loss/global"] == pytest.approx(float(nats / tokens), rel=1e-15)
    assert records[0]["bpb/global"] == pytest.approx(float(nats / size) / math.log(2), rel=1e-15)


def test_futures_end_their_step_when_they_are_done(open_run, clock, records):
    run = open_run()
    losses = [Future(), Future()]
    tree = {"a": [Future()], "b": 3}
    run.step(loss=losses[0], tokens=1)
    run.step(loss=losses[1], tokens=1, wait=tree)
    for future, value in [(losses[0], 2), (losses[1], np.float32(4)), (tree["a"][0], object())]:
        clock.advance(1)
        future.set_result(value)
    run.close()
    assert run.history("step") == [(1, 1.0), (2, 2.0)]
    assert records[0]["loss/global"] == 3


def test_a_failed_future_is_counted_once_and_its_exception_untouched(open_run, records, capfd):
    run = open_run()
    error = MemoryError("on the device")
    failed, cancelled, text = Future(), Future(), Future()
    for future in (failed, cancelled, text):
        run.step(loss=future)
    failed.set_exception(error)
    cancelled.cancel()
    text.set_result("two")
    run.close()
    assert records[0]["failed/global"] == 3
    assert error.__traceback__ is None
    assert capfd.readouterr().err.count("stepwatch:") == 1


def test_a_finished_futures_result_is_let_go_of(open_run):
    run = open_run()
    future = Future()
    run.step(wait=future)
    future.set_result(large := np.zeros(10))
    alive = weakref.ref(large)
    del future, large
    run.flush()
    assert alive() is None


def test_collections_are_timed_from_any_thread(tmp_path):
    with stepwatch.Run(tmp_path, sinks=[]) as run:
        run.step()
        thread = threading.Thread(target=gc.collect)
        thread.start()
        thread.join()
        run.step()
    assert 0 < run.last["gc_s/global"] <= run.last["step_s/global"] + run.last["warmup_s/global"]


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


def test_warnings_go_to_the_handler_or_if_it_raises_to_standard_error(open_run, tmp_path, capfd):
    told = []
    with open_run(on_warning=told.append) as run:
        run.step(loss=math.nan)
    assert len(told) == 1
    assert told[0].startswith("the loss is not finite at step 1")

    with next(tmp_path.glob("run/journal/*")).open("ab") as journal:
        journal.write(b"half a frame")
    assert "nonfinite/global" in stepwatch.load(tmp_path / "run", on_warning=told.append)
    assert "12 bytes are incomplete" in told[1]
    assert capfd.readouterr().err == ""
    with pytest.raises(ZeroDivisionError):
        stepwatch.load(tmp_path / "run", on_warning=lambda _: 1 / 0)

    with open_run(on_warning=lambda _: 1 / 0, start_step=1) as run:
        run.step(loss=math.nan)
    assert "stepwatch: the loss is not finite at step 2" in capfd.readouterr().err


def test_a_warnings_handler_may_close_its_run_and_is_let_go_of(tmp_path):
    closed = threading.Event()

    class Trainer:
        def stop(self, message):
            self.run.flush()
            self.run.close()
            closed.set()

    trainer = Trainer()
    trainer.run = stepwatch.Run(tmp_path, sinks=[], on_warning=trainer.stop, timeout_s=1e6)
    trainer.run.step(loss=math.nan)
    assert closed.wait(60)
    alive = weakref.ref(trainer)
    del trainer
    deadline = time.monotonic() + 60
    while alive() is not None:
        assert time.monotonic() < deadline
        gc.collect()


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


def test_the_run_stores_its_set_up_but_no_environment(script, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    script(
        """
        import stepwatch
        with stepwatch.Run("run", config={"width": 777}, device_name="Abacus 9") as run:
            run.step()
        """,
        "--some-flag",
    )
    (journal,) = (tmp_path / "run/journal").iterdir()
    stored = journal.read_bytes()
    for fact in ['{"width": 777}', "Abacus 9", "--some-flag", sys.version.split()[0]]:
        assert fact.encode() in stored
    assert b"hunter2" not in stored


def test_config_may_be_a_namespace_or_dataclass_with_any_values(open_run, tmp_path):
    @dataclasses.dataclass
    class Model:
        clip: float = math.inf
        sizes: tuple = (np.int64(1), tmp_path)

    class Reader(stepwatch.Sink):
        def open(self, info):
            self.config = info.config

    reader = Reader()
    open_run(config=argparse.Namespace(model=Model()), sinks=[reader]).close()
    assert reader.config == {"model": {"clip": "inf", "sizes": [1, str(tmp_path)]}}


def test_rates_can_be_set_later_and_mfu_turned_off(open_run, clock, records):
    run = open_run(log_every=1, device_name="NVIDIA H100 PCIe")
    run.flops_per_token = 378e9
    for _ in range(2):
        clock.advance(1)
        run.step(tokens=1000)
        run.peak_flops = False
    run.close()
    assert [record.get("mfu/global") for record in records] == [0.5, None]


cycle = {}
cycle["again"] = cycle


@pytest.mark.parametrize(
    ("values", "error", "named"),
    [
        ({"tokens": -1}, ValueError, "tokens"),
        ({"tokens": 2**64}, ValueError, "tokens"),
        ({"samples": np.float32(0.5)}, ValueError, "samples"),
        ({"loss": "2.0"}, TypeError, "loss"),
        ({"loss": np.str_("2.0")}, TypeError, "loss"),
        ({"loss": np.complex64(2)}, TypeError, "loss"),
        ({"loss": np.array([None])}, TypeError, "loss"),
        ({"loss": {"a": 1}}, TypeError, "loss"),
        ({"acc": [1]}, TypeError, "acc"),
        ({"acc": 1j}, TypeError, "acc"),
        ({"norm": {"a": np.ones(2)}}, ValueError, "norm/a has 2 elements"),
        ({"norm": cycle}, ValueError, "nested"),
        ({"loss": 1, "loss_sum": 1}, ValueError, "loss_sum"),
        ({"bpb": 1}, ValueError, "bpb"),
        ({"step": 1.5}, TypeError, "step"),
    ],
)
def test_a_bad_value_raises_names_itself_and_records_nothing(
    open_run, records, values, error, named
):
    run = open_run()
    with pytest.raises(error, match=named):
        run.step(**({"other": 1} | values))
    run.step(loss=1)
    run.close()
    assert records[0]["step"] == 1
    assert "other/global" not in records[0]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("log_every", 0, ValueError),
        ("log_every", 2.5, TypeError),
        ("sinks", ["tensorbored"], ValueError),
        ("sinks", [3], TypeError),
        ("reduce", {"a": "median"}, ValueError),
        ("counts", "all", ValueError),
        ("exchange", "smoke", ValueError),
        ("exchange", "torch", ValueError),
        ("rank", "0", TypeError),
        ("hang_after_s", -1, ValueError),
        ("peak_flops", True, ValueError),
        ("config", 3, TypeError),
        ("config", cycle, ValueError),
    ],
)
def test_a_bad_option_raises_names_itself_and_writes_nothing(tmp_path, name, value, error):
    with pytest.raises(error, match=name):
        stepwatch.Run(tmp_path / "run", **{name: value})
    assert not (tmp_path / "run").exists()


def test_misuse_is_refused_in_plain_words(open_run, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file/run"):
        stepwatch.Run(tmp_path / "file/run")
    with pytest.raises(FileNotFoundError, match="missing"):
        stepwatch.load(tmp_path / "missing")
    run = open_run()
    with pytest.raises(TypeError, match="by name"):
        run.step(2.0)
    with pytest.raises(TypeError, match="log takes a dict"):
        run.log(score=1)
    with pytest.raises(ValueError, match="steps count from 1"):
        run.step(step=0)
    with pytest.raises(TypeError, match="iterable"):
        run.data(None)
    with pytest.raises(ValueError, match="'mmlu' is a future that is not done"):
        run.log({"mmlu": Future()})
    with pytest.raises(ValueError, match="pause="):
        run.phase("sample")
    with pytest.raises(RuntimeError, match="has not begun"):
        run.phase("eval").add(loss=1)
    with pytest.raises(ValueError, match="'data'"):
        run.load_state_dict({"version": 1, "step": 0})
    run.close()
    for call in (run.step, run.add, run.flush, run.state_dict, lambda: run.phase("eval")):
        with pytest.raises(RuntimeError, match="closed"):
            call()


def test_numpy_values_run_no_python(open_run, python_calls):
    run = open_run()
    values = {"loss": np.float32(2), "tokens": np.int32(3), "ok": np.True_, "one": np.ones(1)}
    run.step(**values)
    calls = python_calls(run.step, **values)
    run.close()
    assert calls == []
    assert [run.last[f"{key}/global"] for key in values] == [2, 6, 1, 1]


def test_a_masked_loss_is_no_number(open_run):
    run = open_run()
    for loss in (np.ma.masked, np.ma.array([2.0], mask=[True]), np.ma.array([4.0])):
        run.step(loss=loss)
    run.close()
    assert (run.last["loss/global"], run.last["nonfinite/global"]) == (4, 2)
