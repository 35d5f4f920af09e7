"""A store that has lost objects, and one that is mounted or copied down."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from helpers.command_line import command

import stepwatch
from stepwatch._storage import spool


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Records an attempt on a machine of its own, with one object for each 100 steps."""
    monkeypatch.setattr(stepwatch._core, "objects_to_merge", lambda *_: 0)
    monkeypatch.setattr(spool, "upload_period_s", lambda _: 3600)

    def record_(start, end, name="run"):
        clock = stepwatch._core.ScriptedClock()
        options = {"sinks": ["jsonl", "tensorboard"], "on_warning": len, "_clock": clock}
        url = (tmp_path / "bucket" / name).as_uri()
        with stepwatch.Run(
            url, spool_dir=tmp_path / f"{start}", start_step=start, **options
        ) as run:
            run.flush()
            while run.steps < end:
                clock.advance(1)
                run.step(loss=2.0, tokens=1)
                if run.steps % 100 == 0:
                    run.flush()
        return tmp_path / "bucket" / name

    return record_


def objects_of(store, attempt):
    return sorted(store.glob(f"journal/rank_0/*attempt_{attempt}*"))


def read(store):
    """The steps with a record, and the warnings. Both are the same by URL and by path."""
    found = []
    for place in (store, store.as_uri()):
        told = []
        steps = stepwatch.load(place, on_warning=told.append)["loss/global"][0]
        found.append((steps, [warning.partition(": ")[2] for warning in told]))
    assert found[0] == found[1]
    return found[0]


def test_any_missing_object_costs_only_its_own_steps_with_a_warning(record, tmp_path):
    record(0, 500)
    whole = record(500, 600)
    assert read(whole) == (list(range(10, 601, 10)), [])
    command("check", whole)
    # The last object has only the close, and to lack that is to have been killed.
    for number in range(len(objects_of(whole, 0)) - 1):
        store = shutil.copytree(whole, tmp_path / f"copy{number}")
        objects_of(store, 0)[number].unlink()
        steps, told = read(store)
        assert len(steps) >= 50
        assert {bool(re.search("missing|in no journal", each)) for each in told} == {True}
        command("check", store, status=1)


def test_the_last_objects_of_a_killed_attempt_can_be_read_alone(record):
    store = record(0, 500)
    *earlier, last_steps, close = objects_of(store, 0)
    for path in (*earlier, close):
        path.unlink()
    assert read(store)[0] == list(range(410, 501, 10)), last_steps


def test_an_attempt_that_is_gone_is_warned_of(record):
    record(0, 200)
    store = record(200, 300)
    for path in objects_of(store, 0):
        path.unlink()
    warning = "attempt 1 goes on from step 200, but steps 1 to 200 are in no journal here"
    assert read(store) == (list(range(210, 301, 10)), [f"{warning}; the rest was read"])


@pytest.mark.parametrize(("first_step", "lost_objects", "warnings"), [(301, 3, 1), (401, 0, 0)])
def test_lost_steps_before_a_resume_by_step_numbers_are_warned_of(
    record, tmp_path, first_step, lost_objects, warnings
):
    store = record(0, 300)
    with stepwatch.Run(store.as_uri(), spool_dir=tmp_path / "b", sinks=[], on_warning=len) as run:
        run.step(step=first_step, loss=2.0)
    for path in objects_of(store, 0)[::-1][:lost_objects]:
        path.unlink()
    assert ["steps 101 to 300 are in no" in each for each in read(store)[1]] == [True] * warnings


def test_a_run_that_goes_on_from_anothers_checkpoint_lacks_nothing(record):
    assert read(record(200, 300))[1] == []


def test_a_resume_finds_its_number_and_totals_after_the_first_object_has_gone(record):
    objects_of(record(0, 300), 0)[0].unlink()
    store = record(300, 400)
    assert objects_of(store, 1)
    assert stepwatch.load(store, on_warning=len)["tokens/total"][1][-1] == 400


def test_a_folder_of_stored_runs_lists_alike_by_path_and_by_url(record, tmp_path):
    for name in "ab":
        record(0, 100, name)
    for place in (tmp_path / "bucket", (tmp_path / "bucket").as_uri()):
        rows = subprocess.check_output([sys.executable, "-m", "stepwatch", "ls", place, "--json"])
        assert [(row["source"], row["steps"]) for row in json.loads(rows)] == [("journal", 100)] * 2


def test_a_run_that_is_copied_down_can_be_resumed_there(record):
    store = record(0, 100)
    with stepwatch.Run(store, start_step=100, sinks=[]) as run:
        run.step(loss=2.0, tokens=1)
    assert (run.last["attempt"], run.last["tokens/total"]) == (1, 101)
    assert read(store) == ([*range(10, 101, 10), 101], [])
