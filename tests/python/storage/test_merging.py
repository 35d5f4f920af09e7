"""Requests and bytes over a month, and crashes at every request, on a store that counts them."""

import itertools
import math
import random
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import Future

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import stepwatch
from stepwatch._storage.spool import upload_period_s
from stepwatch._storage.store import Store
from stepwatch._storage.upload import Uploader

URL = "counted://bucket/run"
JOURNAL = "journal/rank_0.attempt_0.journal"


class Killed(BaseException):
    pass


class Counted(MemoryFileSystem):
    """`before` and `after` are called around each request."""

    protocol = "counted"
    store, pseudo_dirs = {}, [""]
    counts = Counter()  # noqa: RUF012
    before = after = staticmethod(lambda kind: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("counted://"))

    def _request(self, kind, call):
        Counted.before(kind)
        self.counts[kind] += 1
        result = call()
        Counted.after(kind)
        return result

    def ls(self, path, *arguments, **options):
        return self._request("list", lambda: MemoryFileSystem.ls(self, path, *arguments, **options))

    def cat_file(self, path, start=None, end=None, **_):
        data = self._request("get", lambda: MemoryFileSystem.cat_file(self, path, start, end))
        self.counts["bytes read"] += len(data)
        return data

    def pipe_file(self, path, value, **_):
        self.counts["bytes written"] += len(value)
        return self._request("put", lambda: MemoryFileSystem.pipe_file(self, path, value))

    def get_file(self, path, target, **_):
        with open(target, "wb") as file:
            file.write(self.cat_file(path))

    def put_file(self, source, path, **_):
        with open(source, "rb") as file:
            self.pipe_file(path, file.read())

    def rm_file(self, path):
        return self._request("delete", lambda: MemoryFileSystem.rm_file(self, path))


@pytest.fixture(autouse=True)
def empty_store(monkeypatch):
    fsspec.register_implementation("counted", Counted, clobber=True)
    for name, value in {"store": {}, "pseudo_dirs": [""], "counts": Counter()}.items():
        monkeypatch.setattr(Counted, name, value)
    for name in ("before", "after"):
        monkeypatch.setattr(Counted, name, lambda kind: None)


def counts_of(call):
    Counted.counts.clear()
    return call(), Counted.counts.copy()


def record(directory, uploads, steps_between, clock, sinks=()):
    """Returns each file's size at each upload. A step has 10 tokens, and its number as its loss."""
    sizes, age_s = [], 0
    with stepwatch.Run(directory, sinks=sinks, untimed_steps=0, _clock=clock) as run:
        for _ in range(uploads):
            period_s = upload_period_s(age_s)
            age_s += period_s
            for _ in range(steps_between):
                clock.advance(period_s / steps_between)
                run.step(loss=run.steps + 1, tokens=10)
            run.flush()
            names = [JOURNAL, "metrics.jsonl"] if sinks else [JOURNAL]
            sizes.append({name: (directory / name).stat().st_size for name in names})
    return sizes


def grow(spool, source, sizes):
    for name, size in sizes.items():
        (spool / name).parent.mkdir(parents=True, exist_ok=True)
        with (spool / name).open("ab") as file, (source / name).open("rb") as whole:
            whole.seek(file.tell())
            file.write(whole.read(size - file.tell()))


def upload(uploader):
    uploader.upload(stopped=bool, hurried=bool)


@pytest.mark.slow
def test_a_month_takes_few_requests_to_read_and_to_resume(tmp_path, clock):
    checked = {"hour": 110, "day": 1490, "month": 43_260}
    sizes = record(tmp_path / "whole", checked["month"], 7, clock)
    assert clock.now_ns() / 1e9 > 30 * 24 * 3600
    uploader = Uploader(Store(URL), tmp_path / "spool", 0, 8 << 20)
    written = done = 0
    for length, uploads in checked.items():
        Counted.counts.clear()
        for each in sizes[done:uploads]:
            grow(tmp_path / "spool", tmp_path / "whole", each)
            upload(uploader)
        done, written = uploads, written + Counted.counts["bytes written"]
        size = (tmp_path / "spool" / JOURNAL).stat().st_size
        assert written < 4 * size

        curves, reading = counts_of(lambda: stepwatch.load(URL))
        assert curves == stepwatch.load(tmp_path / "spool")
        assert reading["get"] == len(Counted.store) <= 2.3 * math.log2(uploads + 1)
        print(f"{length}: {written / size:.2f} times the bytes, {reading['get']} objects")

        for step in (7 * uploads, 7 * uploads - 33, 7 * uploads // 3):
            stored = dict(Counted.store)

            def resume(start=step):
                spool = tmp_path / f"machine{start}"
                with stepwatch.Run(URL, start_step=start, spool_dir=spool, sinks=[]) as run:
                    opening = Counted.counts["get"], Counted.counts["bytes read"]
                    run.step(loss=start + 1, tokens=10)
                return run.last, *opening

            (last, gets, read_bytes), counts = counts_of(resume)
            print(f"  resume at {step}: {gets} reads, {read_bytes} bytes, {counts['list']} lists")
            assert last["tokens/total"] == 10 * (step + 1)
            assert last["loss/global"] == (step - step % 10 + 1 + step + 1) / 2
            assert gets <= 12
            assert counts["list"] <= 11
            assert read_bytes < 1 << 20
            Counted.store = stored


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("fault", [Killed, OSError])
def test_a_fault_at_any_request_loses_nothing(tmp_path, clock, moment, fault):
    whole, spool = tmp_path / "whole", tmp_path / "spool"
    sizes = record(whole, 22, 10, clock, sinks=["jsonl"])
    for request in itertools.count():
        Counted.store = {}
        shutil.rmtree(spool, ignore_errors=True)
        requests = itertools.count()

        def fail(kind, requests=requests, request=request):
            if next(requests) == request:
                raise fault

        # With small pieces, some merges are long ones, which come after their piece.
        uploader = Uploader(Store(URL), spool, 0, 1500)
        setattr(Counted, moment, fail)
        for uploads, each in enumerate(sizes):
            grow(spool, whole, each)
            try:
                upload(uploader)
            except fault:
                journal_steps = stepwatch.load(URL)["steps"][0] if uploads else []
                assert len(journal_steps) >= uploads
                if fault is Killed:
                    uploader = Uploader(Store(URL), spool, 0, 1500)
        came = next(requests) > request
        setattr(Counted, moment, lambda kind: None)
        upload(uploader)
        for folder, name in (("/journal/", JOURNAL), ("/metrics/", "metrics.jsonl")):
            parts = [
                file.getvalue() for key, file in sorted(Counted.store.items()) if folder in key
            ]
            assert b"".join(parts) == (spool / name).read_bytes()
        if not came:
            break
    assert request > 60


def test_a_reader_follows_objects_that_are_merged_under_it(tmp_path, clock):
    sizes = iter(record(tmp_path / "whole", 300, 10, clock))
    uploader = Uploader(Store(URL), tmp_path / "spool", 0, 8 << 20)
    dice = random.Random(0)

    def go_on(kind="get"):
        if kind == "get" and dice.random() < 0.05 and (each := next(sizes, None)):
            grow(tmp_path / "spool", tmp_path / "whole", each)
            upload(uploader)

    while not Counted.store:
        go_on()
    Counted.before = go_on
    steps = []
    while len(steps) < 300:
        steps = stepwatch.load(URL, on_warning=pytest.fail)["steps"][0]
        assert steps == list(range(10, 10 * len(steps) + 1, 10))


def test_a_store_that_forbids_deleting_still_gets_everything(tmp_path):
    def forbid(kind):
        if kind == "delete":
            raise PermissionError("Access Denied")

    Counted.before = forbid
    told = []
    with stepwatch.Run(URL, spool_dir=tmp_path, sinks=[], on_warning=told.append) as run:
        for _ in range(40):
            run.step(loss=1)
            run.flush()
    assert ["cannot delete an object: PermissionError" in each for each in told] == [True]
    assert stepwatch.load(URL)["steps"] == ([10, 20, 30, 40], [10] * 4)


def test_objects_that_are_deleted_are_uploaded_again(tmp_path):
    with stepwatch.Run(URL, spool_dir=tmp_path, sinks=["jsonl"]) as run:
        for step in range(30):
            run.step(loss=1)
            run.flush()
            if step == 15:
                Counted.store.clear()
    assert stepwatch.load(URL)["steps"] == ([10, 20, 30], [10] * 3)


def test_a_spool_that_is_moved_is_warned_of(tmp_path):
    told = []
    with stepwatch.Run(URL, spool_dir=tmp_path / "a", sinks=[], on_warning=told.append) as run:
        run.flush()
        (tmp_path / "a").rename(tmp_path / "b")
        run.step(loss=1)
    assert "the upload is incomplete" in told[-1] and "was it moved?" in told[-1]


def test_a_second_close_does_not_end_the_upload_early(tmp_path):
    run = stepwatch.Run(URL, spool_dir=tmp_path, sinks=[])
    run.step(loss=(loss := Future()))
    (first := threading.Thread(target=run.close)).start()
    while not run._closing:
        time.sleep(0.001)
    run.close()
    loss.set_result(3)
    first.join()
    assert stepwatch.load(URL)["loss/global"] == ([1], [3])
