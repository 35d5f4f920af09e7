"""`stepwatch run` puts this first on PYTHONPATH, so each Python that its command starts runs it.

It imports nothing of stepwatch until the program imports a framework. Python 3.6 must be able to
parse it.
"""

import contextlib
import importlib
import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
# By the library's module, the one in stepwatch._auto and its function that hooks into it.
_HOOKS = {
    "stepwatch": "recording.hook_runs",
    "torch": "torch_hooks.hook_torch",
    "torch.distributed.checkpoint": "checkpoints.hook_distributed",
    "torch.distributed.pipelining.stage": "torch_meshes.hook_pipeline",
    "torch.distributed.tensor.experimental": "torch_meshes.hook_context_parallel",
    "torch.distributed.tensor.parallel": "torch_meshes.hook_tensor_parallel",
    "safetensors.torch": "checkpoints.hook_safetensors",
    "jax": "jax_steps.hook_jax",
    "jax.experimental.pjit": "jax_steps.hook_pjit",
    "axlearn.common.trainer": "adapters.axlearn.hook_trainer",
    "equinox": "adapters.equinox.hook_equinox",
    "grain._src.python.data_loader": "adapters.grain.hook_loader",
    "grain._src.python.dataset.dataset": "adapters.grain.hook_datasets",
    "keras": "adapters.keras.hook_keras",
    "optax": "adapters.optax.hook_optax",
    "orbax.checkpoint": "adapters.orbax.hook_orbax",
    "torch.utils.tensorboard.writer": "trackers.hook_tensorboard",
    "tensorboardX.writer": "trackers.hook_tensorboard",
    "wandb.sdk.lib.disabled": "trackers.hook_disabled_wandb",
    "wandb.sdk.wandb_run": "trackers.hook_wandb",
    "lightning.pytorch.trainer.trainer": "trainers.hook_lightning",
    "pytorch_lightning.trainer.trainer": "trainers.hook_lightning",
    "transformers.trainer": "trainers.hook_transformers",
    "torchtnt.framework._callback_handler": "trainers.hook_torchtnt",
    "torchtitan.trainer": "adapters.torchtitan.hook",
    "deepspeed": "adapters.deepspeed.hook",
    "megatron.training.training": "adapters.megatron.hook_training",
    "megatron.core.pipeline_parallel.schedules": "adapters.megatron.hook_schedules",
    "lingua.checkpoint": "adapters.lingua.hook_checkpoint",
    "lingua.metrics": "adapters.lingua.hook_metrics",
    "lingua.data": "adapters.lingua.hook_data",
    **{
        f"apps.{app}.eval": "adapters.lingua.hook_evaluation"
        for app in ("main", "aunet", "fastRNN", "mamba", "mtp")
    },
    "bytelatent.checkpoint": "adapters.lingua.hook_checkpoint",
    "bytelatent.metrics": "adapters.lingua.hook_metrics",
    "bytelatent.data.iterators.packing_iterator": "adapters.lingua.hook_iterator",
    "bytelatent.data.iterators.multiprocess_iterator": "adapters.lingua.hook_iterator",
    "bytelatent.eval": "adapters.lingua.hook_evaluation",
}


def _check_python(package: str) -> None:
    """The extension is built for one version of Python, which is in its file's name."""
    names = [name for name in os.listdir(package) if name.startswith("_core.cpython-3")]
    built = ["3." + name.split("-")[1][1:].rstrip("dt") for name in names]
    own = f"3.{sys.version_info[1]}"
    if built and own not in built:
        raise ImportError(
            f"this is Python {own}, and stepwatch was built for Python {built[0]}; install "
            "stepwatch for this Python, and start the command with its `python -m stepwatch run`"
        )


def _import_stepwatch() -> None:
    """The copy that this file is part of, which this Python need not have installed."""
    if "stepwatch" in sys.modules:
        return
    package = os.path.dirname(os.path.dirname(_HERE))
    spec: Any = importlib.util.spec_from_file_location("stepwatch", f"{package}/__init__.py")
    module = sys.modules["stepwatch"] = importlib.util.module_from_spec(spec)
    try:
        _check_python(package)
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules["stepwatch"]
        _HOOKS.clear()
        raise
    _hook(module)


def _hook(module: Any) -> None:
    name, _, function = _HOOKS.pop(module.__name__, "").rpartition(".")
    if not name:
        return
    try:
        _import_stepwatch()
        getattr(importlib.import_module(f"stepwatch._auto.{name}"), function)(module)
    except Exception as error:
        if "stepwatch._signals" in sys.modules:
            sys.modules["stepwatch._signals"].pass_on_if_the_scripts(error)
        with contextlib.suppress(Exception):
            sys.stderr.write(f"stepwatch: {module.__name__} is not recorded, after {error!r}\n")


class _ImportWatcher:
    """Leaves the finding to the others, and calls the hook once a module has run."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _HOOKS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        execute: Any = getattr(getattr(spec, "loader", None), "exec_module", None)
        if execute is None or not hasattr(spec.loader, "__dict__"):
            return None

        def exec_module(module: Any) -> None:
            execute(module)
            _hook(module)

        spec.loader.exec_module = exec_module
        return spec


def _run_hidden_one() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if os.environ.get("STEPWATCH_RUN_DIR"):
        sys.meta_path.insert(0, _ImportWatcher())
    _run_hidden_one()
