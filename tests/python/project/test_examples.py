"""The Python examples learn, alone and on two ranks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.launch import free_port, launch, torchrun

import stepwatch

EXAMPLES = Path(__file__).parents[3] / "examples"


def check_learning(run_dir, ranks):
    curves = stepwatch.load(run_dir)
    bits = curves["bpb/global"][1]
    assert bits[-1] < 0.8 * bits[0]
    assert set(curves["ranks"][1]) == {ranks}
    assert curves["tokens/total"][1][-1] == 100 * 256 * ranks
    return curves


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_torch_example_learns(tmp_path, ranks, torch_python):
    launcher = torchrun(torch_python, ranks) if ranks > 1 else [torch_python]
    errors = launch(launcher, ranks, EXAMPLES / "train_torch.py", tmp_path, "--steps=100")
    assert "stepwatch:" not in errors
    assert check_learning(tmp_path, ranks)["eval/tokens/global"] == ([100], [4 * 256 * ranks])


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_jax_example_learns(tmp_path, ranks):
    command = [sys.executable, EXAMPLES / "train_jax.py", tmp_path, "--steps=100"]
    if ranks > 1:
        command += [f"--coordinator=127.0.0.1:{free_port()}", f"--processes={ranks}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    jobs = [subprocess.Popen([*command, f"--rank={r}"], env=environment) for r in range(ranks)]
    assert [job.wait(timeout=240) for job in jobs] == [0] * ranks
    check_learning(tmp_path, ranks)


def test_the_torch_example_ends_by_naming_a_slow_transform(tmp_path):
    example = EXAMPLES / "train_torch.py"
    command = [sys.executable, example, tmp_path, "--steps=60", "--slow-transform"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    [stall] = [f for f in stepwatch.report(tmp_path)["findings"] if f["kind"] == "input_bound"]
    place = stall["where"][0]
    assert place["function"] == "slow_transform"
    assert f"in slow_transform, train_torch.py:{place['line']}" in output
