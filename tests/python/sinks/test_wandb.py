"""The W&B sink with the real client, offline, judged by the file that the client stored."""

import json
import os
import select
import socket
import struct
import sys

import pytest
from helpers.wandb_server import wandb_server

import stepwatch


@pytest.fixture(scope="module")
def wandb(tmp_path_factory):
    """The client, with every address that it could use turned to a port that must stay quiet."""
    home = tmp_path_factory.mktemp("wandb-home")
    with socket.create_server(("127.0.0.1", 0)) as trap, pytest.MonkeyPatch.context() as patch:
        address = f"http://127.0.0.1:{trap.getsockname()[1]}"
        for name in list(os.environ):
            if name.startswith("WANDB_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name in ("WANDB_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(name, address)
        for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
            patch.setenv(f"WANDB_{name}", str(home))
        for name in ("SILENT", "DISABLE_GIT", "X_DISABLE_STATS", "X_DISABLE_MACHINE_INFO"):
            patch.setenv(f"WANDB_{name}", "true")
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_CONSOLE", "off")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        import wandb

        assert not wandb.env.error_reporting_enabled()
        yield wandb
        wandb.teardown()
        assert not select.select([trap], [], [], 0)[0], "the client tried to connect"


@pytest.fixture
def stored(wandb, tmp_path, monkeypatch):
    """Ends the client, and returns what it stored in `tmp_path`, run by run."""
    monkeypatch.setenv("WANDB_DIR", str(tmp_path))

    def read():
        wandb.teardown()
        paths = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
        return [StoredRun(path.read_bytes()) for path in paths]

    yield read
    wandb.teardown()


class StoredRun:
    """A LevelDB log: 32 KiB blocks of chunks, each with a checksum, a length and a kind."""

    def __init__(self, data):
        from wandb.proto.wandb_internal_pb2 import Record

        records, message, at = [], b"", 7
        while at + 7 <= len(data):
            _, length, kind = struct.unpack_from("<IHB", data, at)
            message += data[at + 7 : at + 7 + length]
            at += 7 + length
            at += -at % 32768 if -at % 32768 < 7 else 0
            if kind in (1, 4):
                records.append(Record.FromString(message))
                message = b""
        self.run = next(r.run for r in records if r.HasField("run"))
        self.finished = any(r.HasField("exit") for r in records)
        self.axes = {r.metric.name: r.metric.step_metric for r in records if r.HasField("metric")}
        self.rows = [
            {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in r.history.item}
            for r in records
            if r.HasField("history")
        ]

    def curve(self, key, axis="stepwatch/step"):
        return sorted((row[axis], row[key]) for row in self.rows if key in row)


@pytest.mark.parametrize("pretends", [None, "0.30.0"])
def test_its_own_run_goes_on_after_a_resume_and_keeps_replayed_steps(
    wandb, open_run, stored, tmp_path, monkeypatch, pretends
):
    monkeypatch.setattr(wandb, "__version__", pretends or wandb.__version__)
    for start, loss in ((0, 1.0), (2, 2.0)):
        sink = stepwatch.WandbSink(project="p", name="n", dir=tmp_path / f"{start}")
        with open_run(sinks=[sink], log_every=1, start_step=start, config={"lr": 0.1}) as run:
            for _ in range(3):
                run.step(loss=loss)
            with run.phase("eval") as evaluation:
                evaluation.add(loss=loss + 10)
    stored()
    first, second = (StoredRun(p.read_bytes()) for p in sorted(tmp_path.glob("?/*/off*/*.wandb")))
    if int(wandb.__version__.split(".")[1]) >= 31:
        assert first.run.run_id == second.run.run_id
    else:
        assert second.run.run_id == f"{first.run.run_id}-1"
        assert first.run.run_group == second.run.run_group == first.run.run_id
    assert (first.run.project, first.run.display_name) == ("p", "n")
    assert {item.key: item.value_json for item in first.run.config.update}["lr"] == "0.1"
    assert first.curve("loss/global") == [(1, 1), (2, 1), (3, 1)]
    assert second.curve("loss/global") == [(3, 2), (4, 2), (5, 2)]
    assert second.curve("eval/loss/global") == [(5, 12)]
    assert second.axes["loss/global"] == "stepwatch/step"
    assert first.finished and second.finished


def test_the_scripts_run_keeps_every_row_of_both(wandb, open_run, stored):
    theirs = wandb.init()
    with open_run(sinks=["wandb"], log_every=1) as run:
        for step in range(1, 10):
            run.step(loss=step)
            run.flush()
            if step % 3 == 0:
                theirs.log({"accuracy": step}, step=step // 3)
    theirs.log({"test": 7}, step=3)
    theirs.finish()
    (kept,) = stored()
    assert kept.curve("accuracy", "_step") == [(1, 3), (2, 6), (3, 9)]
    assert kept.curve("test", "_step") == [(3, 7)]
    assert kept.curve("loss/global") == [(step, step) for step in range(1, 10)]


def test_with_commit_each_record_is_a_row_at_once(wandb, open_run, stored):
    with open_run(sinks=[stepwatch.WandbSink(commit=True)], log_every=1) as run:
        theirs = wandb.init()
        for _ in range(3):
            run.step(loss=1)
    assert theirs.step == 3
    theirs.finish()
    assert len(stored()) == 1


def test_a_run_in_shared_mode_gets_each_record_as_a_row(wandb, script, monkeypatch):
    with wandb_server() as server:
        monkeypatch.delenv("WANDB_SERVICE", raising=False)
        monkeypatch.setenv("WANDB_BASE_URL", server.address)
        monkeypatch.setenv("WANDB_MODE", "shared")
        monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
        done = script("""
            import stepwatch, wandb
            with wandb.init(project="p") as theirs:
                with stepwatch.Run("run", sinks=["wandb"], log_every=1) as run:
                    for step in range(1, 4):
                        run.step(loss=step)
                theirs.log({"test": 7})
        """)
    assert "stepwatch:" not in done.stderr
    found = [(row.get("loss/global"), row.get("test")) for row in server.rows]
    assert found == [(1, None), (2, None), (3, None), (None, 7)]


def test_a_run_that_the_script_finishes_first_is_warned_of(wandb, open_run, stored, capfd):
    theirs = wandb.init()
    with open_run(sinks=["wandb"], log_every=1) as run:
        run.step(loss=1)
        run.flush()
        theirs.finish()
        run.step(loss=2)
    assert "close the stepwatch run first" in capfd.readouterr().err
    assert [kept.curve("loss/global") for kept in stored()] == [[(1, 1)]]


def test_only_rank_zero_has_a_run_even_with_all_ranks(open_run, stored):
    options = {"sinks": ["wandb"], "all_ranks": True, "world_size": 2, "log_every": 1}
    runs = [open_run(rank=rank, **options) for rank in range(2)]
    for rank, run in enumerate(runs):
        run.step(loss=2 * rank)
    runs[0].flush()
    for run in reversed(runs):
        run.close()
    (kept,) = stored()
    assert kept.curve("loss/global") == [(1, 1)]


def test_records_wait_while_wandb_cannot_start(wandb, open_run, stored, monkeypatch):
    with open_run(sinks=["wandb"], log_every=1) as run:
        with monkeypatch.context() as patch:
            patch.setattr(wandb, "init", lambda **_: 1 / 0)
            run.step(loss=1)
            run.flush()
        run.step(loss=2)
    assert stored()[0].curve("loss/global") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("opening", ["", "import wandb; wandb.init()"], ids=["own", "joined"])
def test_a_script_that_never_closes_loses_nothing(script, stored, tmp_path, opening):
    source = f"""
        import stepwatch
        {opening}
        run = stepwatch.Run("run", sinks=["wandb"], log_every=2, config={{"to": "s3://u:hush@b"}})
        for step in range(5):
            run.step(loss=3)
    """
    script(source, *([] if opening else ["--to=s3://u:hush@b"]))
    (kept,) = stored()
    assert kept.curve("loss/global") == [(2, 3), (4, 3), (5, 3)]
    files = [p for p in tmp_path.rglob("*") if p.is_file() and p.name != "script.py"]
    assert not [path for path in files if b"hush" in path.read_bytes()]


@pytest.mark.parametrize("joins", [False, True])
def test_an_older_client_gets_one_message_and_never_a_run_of_its_own(
    wandb, open_run, stored, monkeypatch, joins
):
    theirs = wandb.init() if joins else None
    monkeypatch.setattr(wandb, "__version__", "0.19.8")
    warnings = []
    with open_run(sinks=["wandb"], on_warning=warnings.append) as run:
        run.step(loss=1)
    if joins:
        theirs.finish()
    assert [message.partition(",")[0] for message in warnings] == [
        "wandb 0.19.8 is older than 0.19.10"
    ]
    assert [kept.curve("loss/global") for kept in stored()] == [[(1, 1)]] * joins


def test_a_missing_client_is_refused_at_the_call(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ImportError, match="pip install wandb"):
        stepwatch.Run(tmp_path / "run", sinks=["wandb"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["none", "dict", "object"])
def test_no_secret_of_the_command_line_or_the_config_is_stored(
    wandb, open_run, stored, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(sys, "argv", ["train.py", "--hf-token", "hush"])
    settings = {"dict": {"quiet": True}, "object": wandb.Settings(quiet=True)}.get(kind)
    sink = stepwatch.WandbSink(project="p", settings=settings)
    with open_run(sinks=[sink], config={"api_key": "hush"}) as run:
        run.step(loss=1)
    [own] = stored()
    assert {item.key: item.value_json for item in own.run.config.update}["api_key"] == '"***"'
    assert [p for p in tmp_path.rglob("*") if p.is_file() and b"hush" in p.read_bytes()] == []
