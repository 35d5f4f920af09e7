"""Scripts that know nothing of stepwatch, each run with `stepwatch run` and without."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.command_line import PROGRAM, command
from helpers.launch import LOOPBACK, torchrun
from helpers.marks import slow

import stepwatch

SCRIPTS = Path(__file__).with_name("scripts")
WAYS = [
    *("epochs", "get_batch", "scaler", "chunks", "shared_divisor", "closure", "by_hand", "agent"),
    *("attack", "gan", "gan 3", "ranks ddp", "ranks fsdp", "meshes tensor"),
    *(f"compiled {part}" for part in ("model", "in_place", "update")),
    *(
        f"loops {way}"
        for way in ("in_chunks", "through_the_engine", "moving_gradients", "skipping")
    ),
    *(f"loops {way}" for way in ("group_by_group", "times_a_power_of_two", "on_threads")),
    *("loops layer_by_layer", "with_lightning", "with_transformers", "with_torchtnt"),
    "with_jax donating",
    *map(slow, ("accelerated", "meshes share", "compiled compute_loss", "compiled train_step")),
    *map(slow, ("with_jax unnamed", "with_jax eager")),
]


def start(words, directory):
    directory.mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(words, cwd=directory, env=os.environ | LOOPBACK, **pipes)


def words_for(way, torch_python):
    name, *arguments = way.split()
    launcher = [sys.executable if name == "with_jax" else torch_python]
    if name in ("ranks", "meshes"):
        launcher = torchrun(torch_python, 2)
    if name == "accelerated":
        launcher += ["-m", "accelerate.commands.launch", "--cpu"]
    return [*launcher, SCRIPTS / f"{name}.py", *arguments]


@pytest.mark.parametrize("way", WAYS)
def test_a_script_is_recorded_exactly_and_trains_as_it_would(tmp_path, way, torch_python):
    run = tmp_path / "run"
    plain = start(words_for(way, torch_python), tmp_path / "plain")
    words = [PROGRAM, "run", "--dir", run, "--", *words_for(way, torch_python)]
    hooked = start(words, tmp_path / "hooked")
    (wanted, plain_errors), (output, errors) = (
        job.communicate(timeout=600) for job in (plain, hooked)
    )
    assert (plain.returncode, hooked.returncode) == (0, 0), plain_errors + errors
    assert output == wanted
    assert errors.count("To change ") == 1
    assert "stepwatch: recording" not in errors

    truth, report = json.loads(output), stepwatch.report(run)
    assert (report["state"], report["ranks"]) == ("finished", truth.get("ranks", 1))
    assert report["steps"] == len(truth["losses"])
    totals = report.get("totals", {})
    assert (totals.get("samples"), totals.get("tokens")) == (
        truth.get("samples"),
        truth.get("tokens"),
    )
    rows = [json.loads(line) for line in command("export", run, "--format", "jsonl").splitlines()]
    recorded = [row.get(truth.get("key", "loss")) for row in rows if row["rank"] == 0]
    assert recorded == pytest.approx(truth["losses"], rel=1e-3)
    if "lr" in truth:
        assert rows[-1]["lr"] == truth["lr"]
        assert {"forward", "backward", "optimizer", "data"} < report["step_parts_s"].keys()
    if way.startswith("with_") and "jax" not in way:
        assert {"forward", "backward", "optimizer"} < report["step_parts_s"].keys()
    trace = json.loads(command("export", run, "--format", "trace"))["traceEvents"]
    for pause in {"eval", "checkpoint"} & truth.keys():
        assert sum(event["name"] == pause for event in trace) == truth[pause]
