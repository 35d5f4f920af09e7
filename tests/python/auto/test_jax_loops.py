"""`stepwatch run` on loops that use JAX alone."""

import functools
import os
import subprocess
import sys

import pytest
from helpers.command_line import PROGRAM
from helpers.launch import LOOPBACK, free_port
from helpers.marks import slow
from jax_runs import assert_recorded, rows_of, run_loops

import stepwatch

USUAL = (
    *("decoys", "only_state", "ahead_of_time", "scanned_steps", "accumulated", "on_a_mesh"),
    *("evaluated", "handled_as_usual", "validated_by_its_step"),
)
RARER = (
    *("loss_in_aux", "pullback", "running_sum", "loss_scale", "lowered_to_print", "jitted_again"),
    *("static_mode", "scanned_steps_on_one_batch", "accumulated_eagerly", "micro_batches"),
    *("divided_micro_batches", "listed_micro_batches", "mapped", "mapped_with_own_losses"),
    *("shard_mapped", "frozen_weights", "drawn_from_a_data_set", "attacked", "gan"),
    *("unrolled_steps", "unrolled_steps_with_the_first_loss", "unrolled_epochs"),
    *("accumulated_by_cond", "accumulated_by_where", "accumulated_by_the_loops_count"),
    *("accumulated_and_mapped", "accumulated_by_its_rate", "partly_frozen_at_first"),
    *(
        "sharpness_aware",
        "with_rollouts",
        "gan_in_one_function",
        "on_a_thread",
        "in_two_stages",
        "on_a_graph",
    ),
)
ON_TWO_HOSTS = """
import os, sys, jax, numpy as np
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
rows = jax.sharding.NamedSharding(jax.make_mesh((2,), "d"), jax.sharding.PartitionSpec("d"))

@jax.jit
def train(weight, batch):
    loss, gradient = jax.value_and_grad(lambda w: ((batch - w) ** 2).mean())(weight)
    return weight - 0 * gradient, loss

weight, own = np.zeros(1), np.full((4, 3), 1.0 + 2 * jax.process_index())
for _ in range(5):
    weight, loss = train(weight, jax.make_array_from_process_local_data(rows, own))
loss.block_until_ready()
"""
COUNTING = """
import os, pickle, sys, jax

@jax.jit
def train(state, batch):
    loss, gradient = jax.value_and_grad(lambda w: ((batch @ w) ** 2).mean())(state["w"])
    return {"w": state["w"] - gradient / 64, "step": state["step"] + 1}, loss

state = {"w": jax.numpy.ones(4), "step": 0}
if os.path.exists("state"):
    state = pickle.load(open("state", "rb"))
while state["step"] < int(sys.argv[1]):
    state, loss = train(state, jax.numpy.ones((8, 4)))
pickle.dump(state, open("state", "wb"))
"""


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    """Loops that are run together share the time that JAX takes to import."""

    @functools.cache
    def run_together(names):
        directory = tmp_path_factory.mktemp("loops")
        plain, _ = run_loops("jax_loops.py", names, directory, is_recorded=False)
        return directory, plain, *run_loops("jax_loops.py", names, directory)

    return run_together


@pytest.mark.parametrize("name", [*USUAL, *map(slow, RARER)])
def test_a_loop_is_recorded_exactly_and_is_traced_and_trained_as_without(loops, name):
    directory, plain, printed, _ = loops(USUAL if name in USUAL else RARER)
    assert printed[name] == plain[name]
    assert_recorded(directory / f"run-{name}", printed[name])


@pytest.mark.parametrize("names", [USUAL, slow(RARER)], ids=["usual", "rarer"])
def test_each_loop_is_introduced_once_and_no_hook_fails(loops, names):
    errors = loops(names)[-1]
    assert errors.count("To change that") == len(names)
    assert "stepwatch: recording" not in errors


def test_a_scan_is_introduced_with_its_number_of_updates(loops):
    errors = loops(USUAL)[-1]
    assert "each of the 2 updates in a call of <lambda>; the loss is its result[1]; " in errors


def test_names_choose_the_step_the_loss_and_the_batch(tmp_path):
    flags = ("--step", "train", "--loss", "loss", "--batch", "frozen")
    printed, errors = run_loops("jax_loops.py", ["decoys", "frozen_weights"], tmp_path, *flags)
    losses = [row["loss"] - 1 for row in rows_of(tmp_path / "run-decoys")]
    assert losses == pytest.approx(printed["decoys"]["losses"], rel=1e-3)
    assert stepwatch.report(tmp_path / "run-frozen_weights")["totals"]["samples"] == 6 * 3
    assert "without samples and tokens, after NameError: the step has no argument" in errors
    assert "without the loss, after NameError: the step's numbers are" in errors


def test_a_named_gradient_makes_a_step_of_each_call(tmp_path):
    flags = ("--step", "loss_of", "--loss", "none", "--batch", "none")
    run_loops("jax_loops.py", ["accumulated"], tmp_path, *flags)
    rows = rows_of(tmp_path / "run-accumulated")
    assert [(row.get("loss"), row.get("samples")) for row in rows] == [(None, None)] * 12


def test_a_named_scan_makes_a_step_of_each_call(tmp_path):
    name = "scanned_steps_on_one_batch"
    printed, _ = run_loops("jax_loops.py", [name], tmp_path, "--step", "train")
    losses = printed[name]["losses"][::3]
    assert_recorded(tmp_path / f"run-{name}", printed[name] | {"losses": losses})


def test_a_resume_goes_on_from_the_counter_in_the_state(tmp_path):
    for last in ("10", "14"):
        words = [PROGRAM, "run", "--dir", "run", "--", sys.executable, "-c", COUNTING, last]
        subprocess.run(words, cwd=tmp_path, check=True, timeout=240)
    assert [row["step"] for row in rows_of(tmp_path / "run")] == list(range(1, 15))


SWEEP = """
import jax

@jax.jit
def train(state, batch, rate):
    loss, gradient = jax.value_and_grad(lambda w: ((batch @ w) ** 2).mean())(state["w"])
    return {"w": state["w"] - rate * gradient, "step": state["step"] + 1}, loss

for rate, width in ((0.01, 4), (1e9, 4), (0.01, 6)):
    state = {"w": jax.numpy.ones((width, 2)), "step": 0}
    for step in range(50):
        state = jax.device_get(state) if step == 25 else state
        state, loss = train(state, jax.numpy.ones((8, width)), rate)
"""


def test_the_trainings_of_a_sweep_are_each_judged(tmp_path):
    words = [PROGRAM, "run", "--dir", "run", "--", sys.executable, "-c", SWEEP]
    subprocess.run(words, cwd=tmp_path, check=True, timeout=240)
    report = stepwatch.report(tmp_path / "run")
    assert (report["attempts"], report["steps"], report["totals"]["samples"]) == (3, 150, 1200)
    broken = [each["text"] for each in report["findings"] if each["kind"] == "nonfinite"]
    assert [text.partition(":")[0] for text in broken] == ["Training 2 of 3"]
    assert [row["step"] for row in rows_of(tmp_path / "run") if "loss" in row][-50:] == list(
        range(101, 151)
    )


def test_a_batch_that_spans_hosts_is_counted_once(tmp_path):
    (tmp_path / "train.py").write_text(ON_TWO_HOSTS)
    rank = f"{sys.executable} train.py 127.0.0.1:{free_port()}"
    words = [PROGRAM, "run", "--dir", "run", "--", "sh", "-c", f"{rank} 1 & {rank} 0; wait"]
    subprocess.run(words, cwd=tmp_path, env=os.environ | LOOPBACK, check=True, timeout=240)
    report = stepwatch.report(tmp_path / "run")
    assert (report["ranks"], report["steps"], report["totals"]["samples"]) == (2, 5, 40)
    assert report["curves"]["loss"]["last"] == 5
