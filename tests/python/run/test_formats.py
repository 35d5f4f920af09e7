"""Directories, states and object stores of each format version open whole, and can be resumed."""

import json
import shutil
from pathlib import Path

import pytest
from helpers.command_line import report

import stepwatch

TESTS = Path(__file__).parents[2]


def test_a_version_1_run_opens_whole_and_goes_on(tmp_path):
    """It has two attempts: one rank that fails, then two. metrics.jsonl was written live."""
    run_dir = shutil.copytree(TESTS / "fixtures/v1/run", tmp_path / "run")
    curves = stepwatch.load(run_dir)
    points = 0
    for line in (run_dir / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        if record["attempt"] == 0 and record["step"] > 15:
            continue
        for key in record.keys() - {"step", "time", "phase", "attempt", "ranks"}:
            points += 1
            assert (record["step"], pytest.approx(record[key])) in zip(*curves[key], strict=True)
    assert points > 100
    assert curves["loss/global"] == ([10, 20, 30], pytest.approx([5.5, 49 / 3, 25.5]))

    with stepwatch.Run(run_dir, start_step=30, sinks=[]) as run:
        run.step(tokens=1)
    assert (run.last["attempt"], run.last["tokens/total"]) == (2, 451)


def test_a_version_1_state_restores(open_run):
    with open_run() as run:
        run.load_state_dict(json.loads((TESTS / "fixtures/v1/state.json").read_text()))
        run.step(loss=22, tokens=10)
    found = [run.last[key] for key in ("step", "loss/global", "tokens/total", "lr/global")]
    assert found == [16, 14.5, 160, 0.5]
    assert len(run.history("step")) == 16


def assert_is_the_later_fixture(path, attempts):
    """One rank does 18 steps of 1 s, whose loss is their number. Two go on from step 15, take turns
    to pause for 5 s, and evaluate for 2 s at step 30."""
    found = stepwatch.report(path)
    assert (found["attempts"], found["steps"], found["totals"]) == (attempts, 30, {"tokens": 450})
    assert found["tokens_per_s"] == pytest.approx((140 + 280) / 28)
    assert (found["wall_s"]["checkpoint"], found["wall_s"]["eval"]) == (10, 2)
    curves = stepwatch.load(path)
    assert curves["loss/global"] == ([10, 20, 30], pytest.approx([5.5, 49 / 3, 25.5]))
    assert curves["eval/loss/global"] == ([30], [2])


def test_a_version_1_object_store_opens_whole_and_goes_on(tmp_path):
    url = shutil.copytree(TESTS / "fixtures/v1_store", tmp_path / "store").as_uri()
    assert_is_the_later_fixture(url, 2)
    with stepwatch.Run(url, start_step=30, sinks=[], spool_dir=tmp_path / "spool") as run:
        run.step(tokens=1)
    assert stepwatch.report(url)["totals"] == {"tokens": 451}


def test_a_version_2_run_opens_whole_and_its_state_restores(tmp_path):
    """Between its two attempts there is one that resumed nothing."""
    run_dir = shutil.copytree(TESTS / "fixtures/v2/run", tmp_path / "run")
    assert_is_the_later_fixture(run_dir, 3)
    assert stepwatch.report(run_dir) == report(run_dir)
    with stepwatch.Run(run_dir, sinks=[]) as run:
        run.load_state_dict(json.loads((TESTS / "fixtures/v2/state.json").read_text()))
        run.step(loss=22, tokens=10)
    assert stepwatch.load(run_dir)["loss/global"] == ([10, 16], [5.5, 14.5])
    assert run.last["tokens/total"] == 160


def test_a_version_2_run_keeps_its_stacks_and_how_its_process_ended():
    """Each of 40 steps sleeps in `get_batch`, and then the process is killed."""
    found = report(TESTS / "fixtures/v2_killed")
    assert (found["state"], found["error"]) == ("failed", "SIGKILL")
    assert (found["steps"], found["totals"]) == (40, {"tokens": 400})
    line = found["hot_lines"][0]
    assert (line["file"], line["line"], line["function"]) == ("/job/train.py", 4, "get_batch")


def test_a_version_2_store_with_merged_objects_opens_whole_and_goes_on(tmp_path):
    """Steps take 1 s and the loss falls from 1,000. One attempt did 180, the next 161 to 200."""
    url = shutil.copytree(TESTS / "fixtures/v2_store", tmp_path / "store").as_uri()
    found = stepwatch.report(url, on_warning=pytest.fail)
    assert (found["attempts"], found["steps"], found["wall_s"]["lost"]) == (2, 200, 20)
    losses = (list(range(10, 201, 10)), [1005.5 - step for step in range(10, 201, 10)])
    assert stepwatch.load(url)["loss/global"] == losses
    assert stepwatch.report(tmp_path / "store") == found
    with stepwatch.Run(url, start_step=200, sinks=[], spool_dir=tmp_path / "spool") as run:
        run.step(tokens=1)
    assert stepwatch.report(url)["totals"] == {"tokens": 2001}
