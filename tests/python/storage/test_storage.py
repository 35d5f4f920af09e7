"""Runs at URLs, against a real S3 server on loopback."""

import json
import logging
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from helpers.marks import slow
from moto.server import create_backend_app
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from werkzeug.serving import make_server

import stepwatch
from stepwatch._storage import spool, store


class Server:
    """moto, behind a gate that can fail or hang, and that notes each upload."""

    def __init__(self):
        self.moto = create_backend_app("s3")
        self.answering = threading.Event()
        self.reset()

    def reset(self):
        self.down = self.loses_answers = False
        self.uploads = []
        self.methods = []
        self.answering.set()

    def __call__(self, request, respond):
        self.answering.wait()
        self.methods.append(request["REQUEST_METHOD"])
        is_upload = request["REQUEST_METHOD"] == "PUT" and request["PATH_INFO"].count("/") > 1
        if is_upload and not self.down:
            self.uploads.append((request["PATH_INFO"], int(request["CONTENT_LENGTH"])))
        if is_upload and self.loses_answers:
            self.moto(request, lambda *_: None)
        elif not self.down:
            return self.moto(request, respond)
        # The client would try again by itself, for many seconds, after a 503.
        respond("403 Forbidden", [("Connection", "close")])
        return [b""]


@pytest.fixture(scope="module")
def s3():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    gate = Server()
    http = make_server("127.0.0.1", 0, gate, threaded=True)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{http.port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": "testing",
            "SECRET_ACCESS_KEY": "testing",
            "DEFAULT_REGION": "us-east-1",
            "ENDPOINT_URL": endpoint,
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("FSSPEC_S3_ENDPOINT_URL", endpoint)
        gate.client = boto3.client("s3", endpoint_url=endpoint)
        gate.client.create_bucket(Bucket="bucket")
        yield gate
    http.shutdown()


@pytest.fixture
def url(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield f"s3://bucket/{uuid.uuid4().hex}/run"
    keys = [key for key, _ in s3.uploads]
    s3.reset()
    assert len(keys) == len(set(keys)), "an object was written twice"


@pytest.fixture
def open_at(url, tmp_path):
    """Opens the run on one of several machines, which share nothing but the store."""

    def open_(machine="a", at=url, **options):
        defaults = {"sinks": ["jsonl", "tensorboard"], "log_every": 1}
        return stepwatch.Run(at, spool_dir=tmp_path / machine, **defaults | options)

    return open_


def objects(s3, url):
    prefix = url.removeprefix("s3://bucket/") + "/"
    listed = s3.client.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", [])
    bodies = {o["Key"]: s3.client.get_object(Bucket="bucket", Key=o["Key"]) for o in listed}
    return {key.removeprefix(prefix): body["Body"].read() for key, body in bodies.items()}


def train(run, steps, loss=1.0):
    for _ in range(steps):
        run.step(loss=loss, tokens=10)


def test_the_store_holds_the_spools_records_and_nothing_else(s3, url, open_at, tmp_path):
    with open_at() as run:
        for _ in range(3):
            train(run, 2)
            run.flush()
        assert stepwatch.load(url)["loss/global"][0] == [1, 2, 3, 4, 5, 6]
    (local,) = tmp_path.glob("a/*/run")
    assert stepwatch.load(url) == stepwatch.load(local)
    stored = objects(s3, url)
    assert {key.split("/")[0] for key in stored} == {"journal", "metrics", "tb"}
    lines = [data for key, data in sorted(stored.items()) if key.startswith("metrics/")]
    assert len(lines) >= 3
    assert b"".join(lines) == (local / "metrics.jsonl").read_bytes()


@pytest.mark.parametrize("piece_bytes", [8 << 20, slow(1000)], ids=["short_merges", "long_merges"])
def test_objects_are_merged_and_every_reader_gets_each_step_once(
    s3, url, open_at, tmp_path, monkeypatch, piece_bytes
):
    monkeypatch.setattr(spool, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(store, "_MOST_BYTES_IN_MEMORY", 2 * piece_bytes)
    steps = list(range(1, 61))
    with open_at() as run:
        following = EventAccumulator(f"{url}/tb")
        for _ in steps:
            train(run, 1)
            run.flush()
            following.Reload()
    (local,) = tmp_path.glob("a/*/run")
    stored = objects(s3, url)
    for folder, most in (("journal", 14), ("metrics", 19), ("tb", 19)):
        parts = [data for key, data in sorted(stored.items()) if key.startswith(folder)]
        (whole,) = local.glob("metrics.jsonl" if folder == "metrics" else f"{folder}/*")
        assert len(parts) <= most
        assert b"".join(parts) == whole.read_bytes()
        sent = sum(size for key, size in s3.uploads if f"/run/{folder}/" in key)
        assert sent < 4 * whole.stat().st_size
    for board in (following, EventAccumulator(f"{url}/tb")):
        assert [point.step for point in board.Reload().Scalars("loss/global")] == steps
    assert stepwatch.load(url) == stepwatch.load(local)

    s3.methods.clear()
    with open_at("b", start_step=59) as run:
        assert s3.methods.count("GET") <= 16
        train(run, 1)
    assert run.last["tokens/total"] == 600


def test_a_resume_from_behind_a_wrong_launch_has_its_totals_and_its_curves(url, open_at):
    for machine, start, steps in (("a", 0, 9), ("b", 2, 2), ("c", 8, 2)):
        with open_at(machine, start_step=start) as run:
            train(run, steps, loss=start)
    assert run.last["tokens/total"] == 100
    points = EventAccumulator(f"{url}/tb").Reload().Scalars("loss/global")
    assert [point.value for point in points] == [0] * 8 + [8] * 2


def test_tensorboard_reads_the_bucket_however_the_files_are_cut(s3, url, open_at, monkeypatch):
    monkeypatch.setattr(spool, "PIECE_BYTES", 700)
    with open_at(sinks=["tensorboard"]) as run:
        train(run, 12, loss=1)
    with open_at("b", sinks=["tensorboard"], start_step=10) as run:
        train(run, 3, loss=2)
    assert sum(key.startswith("tb/") for key in objects(s3, url)) > 4
    points = EventAccumulator(f"{url}/tb").Reload().Scalars("loss/global")
    assert [(p.step, p.value) for p in points] == [(n, 1 + (n > 10)) for n in range(1, 14)]


def test_a_resume_moves_between_machines(url, open_at):
    for machine, start, loss in (("a", 0, 1), ("b", 3, 2), ("a", 6, 3)):
        with open_at(machine, start_step=start) as run:
            train(run, 4, loss)
            state = run.state_dict()
        assert run.last["tokens/total"] == 10 * (start + 4)
    with open_at("c") as last:
        last.load_state_dict(state)
        train(last, 1, 4)
    curves = stepwatch.load(url)
    assert curves["loss/global"] == (list(range(1, 12)), [1] * 3 + [2] * 3 + [3] * 4 + [4])
    assert last.last["attempt"] == 3


def test_an_outage_is_told_once_and_caught_up(s3, url, open_at):
    told = []
    with open_at(on_warning=told.append) as run:
        train(run, 2)
        run.flush()
        s3.down = True
        for _ in range(2):
            train(run, 2)
            run.flush()
        s3.down, s3.loses_answers = False, True
        run.flush()
        s3.loses_answers = False
    assert stepwatch.load(url)["loss/global"][0] == [1, 2, 3, 4, 5, 6]
    assert len(told) == 1
    assert "cannot upload" in told[0]


def test_a_store_that_is_down_at_the_start_loses_no_attempt(s3, url, open_at, capfd):
    for start in (0, 2):
        with open_at(start_step=start) as run:
            train(run, 2, loss=1)
    before = objects(s3, url)
    s3.down = True
    with open_at("b", start_step=3) as run:
        s3.down = False
        train(run, 2, loss=2)
    assert "cannot fetch earlier attempts" in capfd.readouterr().err
    with open_at("c", start_step=5) as run:
        train(run, 1, loss=3)
    assert before.items() < objects(s3, url).items()
    curves = stepwatch.load(url)
    assert curves["loss/global"] == ([1, 2, 3, 4, 5, 6], [1, 1, 1, 2, 2, 3])
    assert curves["attempt"][1] == [0, 0, 1, 2, 2, 3]
    assert run.last["attempt"] == 3


def test_close_abandons_a_hung_store_and_the_next_attempt_uploads_the_rest(s3, url, open_at, capfd):
    run = open_at(timeout_s=1)
    s3.answering.clear()
    train(run, 2)
    run.close()  # It would never return if it waited for the store.
    assert "the upload is incomplete" in capfd.readouterr().err
    s3.answering.set()
    run._spool._thread.join()
    open_at(start_step=2).close()
    assert stepwatch.load(url)["loss/global"][0] == [1, 2]


@pytest.mark.parametrize("machines", ["aa", "ab"])
def test_each_rank_uploads_its_own_files(s3, url, open_at, machines):
    board = {}

    class Exchange:
        def __init__(self, rank):
            self.rank = rank

        def post(self, message):
            board[self.rank] = message

        def fetch(self):
            return [message for rank, message in list(board.items()) if rank != self.rank]

        def close(self, everyone_done):
            pass

    def work(rank):
        exchange = "dir" if machines == "aa" else Exchange(rank)
        options = {"rank": rank, "world_size": 2, "all_ranks": True, "exchange": exchange}
        with open_at(machines[rank], **options) as run:
            train(run, 2, loss=2 * rank)
            run.flush()

    threads = [threading.Thread(target=work, args=[rank]) for rank in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    folders = {key.rpartition("/")[0] for key in objects(s3, url)}
    assert folders == {"metrics", "journal/rank_0", "journal/rank_1", "tb/rank_0", "tb/rank_1"}
    assert stepwatch.load(url)["loss/global"] == ([1, 2], [1, 1])


def test_a_resume_within_an_interval_has_every_ranks_sums(url, open_at):
    def work(rank):
        with open_at(rank=rank, world_size=2, log_every=10) as run:
            train(run, 27, loss=2 * rank)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    with open_at("b", start_step=24, log_every=10) as run:
        train(run, 2, loss=6)
    assert (run.last["tokens/total"], run.last["loss/global"]) == (500, 2)


def test_exit_uploads_a_fork_is_inert_and_credentials_are_not_kept(s3, url, script, tmp_path):
    source = """
        import os, sys, stepwatch
        run = stepwatch.Run(sys.argv[1], log_every=2, config={"out": sys.argv[1]})
        run.step(loss=1)
        run.flush()
        if (child := os.fork()) == 0:
            run.step(loss=9)
            run.flush()
            run.close()
            try:
                stepwatch.Run(run._spool.path)
            except OSError as error:
                sys.exit("already being written" not in str(error))
            sys.exit("uploading has dropped the writer's lock")
        assert os.waitpid(child, 0)[1] == 0
        run.step(loss=1)
        run.step(loss=2)
    """
    done = script(source, url.replace("//", "//AKIAHUSH:hush/hush@"))
    assert stepwatch.load(url)["loss/global"] == ([2, 3], [1, 2])
    local = {str(p): p.read_bytes() for p in (tmp_path / "cache").rglob("*") if p.is_file()}
    everything = repr([done.stderr, local, objects(s3, url)])
    assert url in everything
    assert "hush" not in everything.lower()


def test_a_run_that_is_dropped_uploads_its_end(url, open_at):
    train(open_at(), 2)
    assert stepwatch.load(url)["loss/global"][0] == [1, 2]


def test_errors_name_the_url_without_its_credentials(s3, url, tmp_path):
    secret = url.replace("//", "//id:hush@")
    with pytest.raises(FileNotFoundError, match=f"^{url}: there is no run"):
        stepwatch.load(secret)
    s3.down = True
    with pytest.raises(OSError, match=f"^{url}: cannot read: PermissionError") as caught:
        stepwatch.load(secret)
    assert caught.value.__context__ is None
    with pytest.raises(ValueError, match=r"^nope://b: Protocol not known"):
        stepwatch.Run("nope://id:hush@b")
    with pytest.raises(ValueError, match="spool_dir is only for a URL"):
        stepwatch.Run(tmp_path / "run", spool_dir=tmp_path)


def test_another_tools_log_is_read_from_a_url(s3, url):
    key = url.removeprefix("s3://bucket/") + "/log.csv"
    s3.client.put_object(Bucket="bucket", Key=key, Body=b"step,loss\n1,4\n2,3\n")
    for place in (url, f"{url}/log.csv"):
        assert stepwatch.load(place)["loss"] == ([1, 2], [4, 3])


def test_a_cut_object_on_a_plain_file_system_is_written_again(open_at, tmp_path):
    url = (tmp_path / "store").as_uri()
    with open_at(at=url) as run:
        train(run, 3)
    last = max(tmp_path.glob("store/journal/rank_0/*"))
    os.truncate(last, 5)
    open_at(at=url, start_step=3).close()
    assert stepwatch.load(url)["loss/global"][0] == [1, 2, 3]


def command(*arguments):
    return [sys.executable, "-m", "stepwatch", *arguments]


def test_the_command_reads_a_url(url, open_at):
    with open_at() as run:
        train(run, 5)
    done = subprocess.run(command("report", url, "--json"), capture_output=True, check=True)
    assert json.loads(done.stdout)["steps"] == 5
    done = subprocess.run(command("report", f"{url}/none"), capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr == f"stepwatch: {url}/none: there is no run or log at this URL\n"


def test_watch_follows_a_url_to_the_end_of_the_run(url, open_at):
    with open_at() as run:
        train(run, 2)
        run.flush()
        watch = subprocess.Popen(command("watch", url), stdout=subprocess.PIPE, text=True)
        watch.stdout.readline()
        train(run, 1)
    try:
        assert "finished | step 3" in watch.communicate(timeout=120)[0]
    finally:
        watch.terminate()
    assert watch.returncode == 0


@pytest.mark.parametrize(
    ("launcher", "ending", "status", "error"),
    [
        ([], "sys.exit(3)", 3, "exit status 3"),
        (command("run", "--"), "os.kill(os.getpid(), 9)", -9, "SIGKILL"),
    ],
    ids=["alone", "launched"],
)
def test_a_failure_after_the_last_upload_reaches_the_store(
    s3, url, tmp_path, launcher, ending, status, error
):
    source = f"""if True:
        import os, sys, stepwatch
        run = stepwatch.Run(sys.argv[1], sinks=[])
        run.step(loss=1)
        run.state_dict()
        {ending}
    """
    words = [*launcher, sys.executable, "-c", source, url.replace("//", "//id:hush@")]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert (done.returncode, "hush" in done.stderr) == (status, False), done.stderr
    found = stepwatch.report(url)
    assert (found["state"], found["error"], found["steps"]) == ("failed", error, 1)


def test_a_task_that_fails_is_stored_before_its_pool_kills_it(url, script):
    source = """
        import multiprocessing, sys, stepwatch

        def train():
            run = stepwatch.Run(sys.argv[1], sinks=[])
            run.step(loss=1)
            raise KeyError

        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(train)
    """
    script(source, url, status=1)
    found = stepwatch.report(url)
    assert (found["state"], found["error"], found["steps"]) == ("failed", "KeyError", 1)
