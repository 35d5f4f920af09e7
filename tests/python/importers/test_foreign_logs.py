"""Logs written by the real libraries read back whole."""

import json
import math

import numpy as np
import pytest
import tensorboardX
import torch
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from tensorboard.compat.proto import event_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import SummaryWriter

import stepwatch


def points(path):
    return {key: list(zip(*curve, strict=True)) for key, curve in stepwatch.load(path).items()}


def write_tensors(path, events):
    """Writes an event for each `(step, tag, plugin, tensor fields)`."""
    with path.open("wb") as file:
        for step, tag, plugin, fields in events:
            event = event_pb2.Event(wall_time=1.7e9 + step, step=step)
            value = event.summary.value.add(tag=tag, tensor=fields)
            if plugin:
                value.metadata.plugin_data.plugin_name = plugin
            RecordWriter(file).write(event.SerializeToString())


@pytest.mark.parametrize("writer_class", [SummaryWriter, tensorboardX.SummaryWriter])
def test_every_scalar_is_read_and_other_summaries_are_skipped(tmp_path, writer_class):
    losses = np.random.default_rng(0).random(3000, dtype=np.float32).tolist()
    with writer_class(str(tmp_path)) as writer:
        for step, loss in enumerate(losses):
            writer.add_scalar("train/loss", loss, step)
        writer.add_histogram("weights", np.arange(100), 5)
        writer.add_text("note", "12", 5)
        writer.add_pr_curve("pr", np.array([0, 1]), np.array([0.2, 0.7]), 5)
        writer.add_scalar("far", math.inf, 2**40)
    assert points(tmp_path) == {"train/loss": list(enumerate(losses)), "far": [(2**40, math.inf)]}


def test_torchs_tensor_scalars_keep_their_precision(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("single", 0.1, 1, new_style=True)
        writer.add_scalar("double", 0.1, 1, new_style=True, double_precision=True)
        writer.add_tensor("no scalar", torch.tensor(1.0), 1)
    assert points(tmp_path) == {"single": [(1, float(np.float32(0.1)))], "double": [(1, 0.1)]}


@pytest.mark.parametrize(
    ("dtype", "field", "listed", "content", "expected"),
    [
        ("FLOAT", "float_val", -1.5, np.float32(-1.5), -1.5),
        ("DOUBLE", "double_val", 0.1, np.float64(0.1), 0.1),
        ("HALF", "half_val", 0xBE00, np.float16(-1.5), -1.5),
        ("HALF", "half_val", 1, np.float16(2**-24), 2**-24),
        ("HALF", "half_val", 0x7C00, np.float16(math.inf), math.inf),
        ("BFLOAT16", "half_val", 0xBFC0, np.uint16(0xBFC0), -1.5),
        ("INT8", "int_val", -3, np.int8(-3), -3),
        ("INT16", "int_val", -300, np.int16(-300), -300),
        ("INT32", "int_val", -70000, np.int32(-70000), -70000),
        ("INT64", "int64_val", -(2**40), np.int64(-(2**40)), -(2**40)),
        ("UINT8", "int_val", 200, np.uint8(200), 200),
        ("UINT16", "int_val", 60000, np.uint16(60000), 60000),
        ("UINT32", "uint32_val", 2**31, np.uint32(2**31), 2**31),
        ("UINT64", "uint64_val", 2**63, np.uint64(2**63), 2**63),
        ("BOOL", "bool_val", True, np.True_, 1),
    ],
)
def test_every_encoding_of_a_tensor_scalar(tmp_path, dtype, field, listed, content, expected):
    kind = {"dtype": types_pb2.DataType.Value(f"DT_{dtype}")}
    in_list = {**kind, field: [listed]}
    as_bytes = {**kind, "tensor_content": content.tobytes()}
    pair = {**kind, field: [listed] * 2, "tensor_shape": {"dim": [{"size": 2}]}}
    # Only a tag's first value has metadata.
    events = [(1, "a", "scalars", in_list), (1, "b", "hparams", in_list), (1, "c", None, pair)]
    write_tensors(tmp_path / "log", [*events, (2, "a", None, as_bytes), (2, "b", None, as_bytes)])
    assert points(tmp_path / "log") == {"a": [(1, expected), (2, expected)]}


@pytest.mark.parametrize("writer_class", [SummaryWriter, tensorboardX.SummaryWriter])
def test_a_resume_supersedes_the_replayed_steps(tmp_path, writer_class):
    with writer_class(str(tmp_path), filename_suffix=".0") as writer:
        for step in range(1, 6):
            writer.add_scalar("loss", step, step)
        writer.add_scalar("score", 1, 5)
    with writer_class(str(tmp_path), filename_suffix=".1", purge_step=3) as writer:
        writer.add_scalar("loss", 30, 3)
    assert points(tmp_path) == {"loss": [(1, 1), (2, 2), (3, 30)]}


def test_a_tree_of_runs_is_listed(tmp_path):
    for name in ("base", "new"):
        with SummaryWriter(tmp_path / name) as writer:
            writer.add_scalar("loss", 1, 1)
    with pytest.raises(Exception, match=r"holds 2 runs.*base.*new"):
        stepwatch.load(tmp_path)


@pytest.mark.parametrize("logger_class", [CSVLogger, TensorBoardLogger])
def test_lightnings_loggers(tmp_path, logger_class):
    logger = logger_class(tmp_path)
    logger.log_hyperparams({"lr": 0.1})
    for step in range(250):
        logger.log_metrics({"lr-AdamW": 0.5}, step)
        logger.log_metrics({"train_loss": step / 8, "epoch": step // 100}, step)
        if step % 100 == 99:
            logger.log_metrics({"val, top 1": torch.tensor(0.75), "epoch": step // 100}, step)
    logger.finalize("success")
    curves = points(tmp_path)
    curves.pop("hp_metric", None)
    assert curves == {
        "lr-AdamW": [(step, 0.5) for step in range(250)],
        "train_loss": [(step, step / 8) for step in range(250)],
        "epoch": [(step, step // 100) for step in range(250)],
        "val, top 1": [(99, 0.75), (199, 0.75)],
    }


def test_pythons_json_with_its_bare_nan(tmp_path):
    rows = [{"global_step": 1, "train": {"loss": math.nan}}, {"global_step": 2, "é": -math.inf}]
    path = tmp_path / "log.txt"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    curves = points(path)
    assert curves["é"] == [(2, -math.inf)]
    [(step, loss)] = curves["train/loss"]
    assert step == 1
    assert math.isnan(loss)
