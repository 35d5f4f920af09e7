"""The Python front of a one-rank run."""

import argparse
import dataclasses
import gc
import math
import sys
import threading
import time
import weakref
from concurrent.futures import Future

import numpy as np
import pytest

import stepwatch

CYCLE = {}
CYCLE["again"] = CYCLE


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


def test_collections_are_timed_from_any_thread(tmp_path):
    with stepwatch.Run(tmp_path, sinks=[]) as run:
        run.step()
        thread = threading.Thread(target=gc.collect)
        thread.start()
        thread.join()
        run.step()
    assert 0 < run.last["gc_s/global"] <= run.last["step_s/global"] + run.last["warmup_s/global"]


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
        ("config", CYCLE, ValueError),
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
