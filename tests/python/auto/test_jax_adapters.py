"""`stepwatch run` on Keras, Flax, Equinox, Optax, Grain and Orbax themselves."""

import pytest
from jax_runs import assert_recorded, rows_of, run_loops

import stepwatch

pytestmark = pytest.mark.slow
SCRIPT = "jax_libraries.py"
LOOPS = [
    *("nnx_returned", "nnx_averaged", "nnx_without_loss", "equinox"),
    *("linen_language_model", "pickled_whole"),
    *("apply_every", "multi_steps", "multi_steps_apart", "frozen_group"),
    *("apply_every_outside_jit", "multi_steps_outside_jit"),
    *("multi_steps_scheduled", "multi_steps_scheduled_apart"),
    *("grain_datasets", "grain_loader", "torch_loader"),
    *("keras_fit", "keras_in_executions", "keras_accumulating", "keras_scaling", "keras_on_torch"),
]


@pytest.mark.parametrize("name", LOOPS)
def test_a_library_is_recorded_exactly_and_trains_as_without(tmp_path, name):
    plain, _ = run_loops(SCRIPT, [name], tmp_path, is_recorded=False)
    printed, errors = run_loops(SCRIPT, [name], tmp_path)
    assert printed == plain
    assert "stepwatch: recording" not in errors
    assert "cannot be followed" not in errors
    assert_recorded(tmp_path / f"run-{name}", printed[name])
    if name == "grain_datasets":
        assert min(row["data_wait_s"] for row in rows_of(tmp_path / f"run-{name}")[1:]) > 8 * 0.005
    if name == "keras_fit":
        assert "data" in stepwatch.report(tmp_path / f"run-{name}")["step_parts_s"]


def test_an_adapter_that_cannot_follow_says_so_once_and_the_steps_are_still_right(tmp_path):
    printed, errors = run_loops(SCRIPT, ["keras_changed"], tmp_path)
    assert errors.count("cannot be followed, after AttributeError: variables") == 1
    assert_recorded(tmp_path / "run-keras_changed", printed["keras_changed"])


def test_a_resume_from_orbax_goes_on_from_the_checkpoints_step(tmp_path):
    run_loops(SCRIPT, ["orbax"], tmp_path)
    report = stepwatch.report(tmp_path / "run-orbax")
    assert report["steps"] == 3
    assert report["wall_s"]["checkpoint"] > 0
    printed, _ = run_loops(SCRIPT, ["orbax"], tmp_path)
    assert stepwatch.report(tmp_path / "run-orbax")["steps"] == 5
    last = rows_of(tmp_path / "run-orbax")[-1]
    assert (last["step"], last["loss"]) == (5, pytest.approx(printed["orbax"]["losses"][-1], 1e-3))
