"""`stepwatch run` on a script whose tensors are on the device."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import stepwatch

SCRIPT = """
import stand_in, torch
weight = torch.nn.Parameter(torch.ones(1, device="cuda"))
optimizer = torch.optim.SGD([weight], lr=0.25, foreach=False)
for step in range(12):
    if step == 3:
        stand_in.hold(torch.cuda.current_stream())  # From here on, a wait would never end.
    for _ in range(2):
        (weight * weight / 2).backward()
    optimizer.step()
    optimizer.zero_grad()
stand_in.release()
"""
GRAPH = """
import torch
weight = torch.nn.Parameter(torch.ones(1, device="cuda"))
optimizer = torch.optim.SGD([weight], lr=0.25, foreach=False)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    (weight * weight).backward()
    if {has_update}:
        optimizer.step()
for step in range(12):
    graph.replay()
    if not {has_update}:
        optimizer.step()
"""


def record(source, directory):
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ["PYTHONPATH"]])
    words = ["-m", "stepwatch", "run", "--dir", directory, "--", sys.executable, "-c", source]
    environment = os.environ | {"PYTHONPATH": paths}
    subprocess.run([sys.executable, *words], env=environment, check=True, timeout=240)
    report = stepwatch.report(directory)
    return report["steps"], report["curves"]["loss"]["first"], report["curves"]["loss"]["last"]


@pytest.mark.stand_in
def test_the_hooks_take_each_loss_without_waiting_for_the_device(tmp_path):
    assert record(SCRIPT, tmp_path) == pytest.approx((12, 1, 0.25**11))


@pytest.mark.parametrize("has_update", [False, True])
def test_each_replay_of_a_graph_is_a_step_with_its_own_loss(tmp_path, has_update):
    assert record(GRAPH.format(has_update=has_update), tmp_path) == pytest.approx((12, 1, 0.25**11))
