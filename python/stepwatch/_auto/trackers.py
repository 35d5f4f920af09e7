"""The scalars that a script sends to TensorBoard or W&B."""

from collections.abc import Mapping
from typing import Any

from .._scalars import scalars
from .recording import guarded, recording, replace

_WHAT = "the script's own scalars"
_MOST_EARLY = 1000
_early: dict[str, float] = {}  # From before the first step.


def _keep(values: Mapping[str, Any]) -> None:
    # A callback has the trainer's logs from the trainer itself.
    if recording.is_held:
        return
    # An array of one number has any shape.
    named = {k: v.reshape(()) if getattr(v, "ndim", 0) else v for k, v in scalars(values).items()}
    if recording.run is None:
        if len(_early) < _MOST_EARLY:
            _early.update({k: getattr(v, "item", v.__float__)() for k, v in named.items()})
    elif named:
        recording.loop.log(named)


@guarded(_WHAT)
def _keep_early() -> None:
    _keep(_early)
    _early.clear()


recording.on_open.append(_keep_early)


@guarded(_WHAT)
def _on_scalar(_writer: object, tag: str, scalar_value: Any, *_: Any, **__: Any) -> None:
    _keep({tag: scalar_value})


@guarded(_WHAT)
def _on_scalars(_writer: object, main_tag: str, tag_scalar_dict: Any, *_: Any, **__: Any) -> None:
    _keep({main_tag: tag_scalar_dict})


@guarded(_WHAT)
def _on_log(_run: object, data: Any, *_: Any, **__: Any) -> None:
    _keep(data)


@guarded(_WHAT)
def _on_summary(_summary: object, data: Any = None, /, **_: Any) -> None:
    if isinstance(data, Mapping):
        _keep(data)


def hook_tensorboard(module: Any) -> None:
    replace(module.SummaryWriter, "add_scalar", _on_scalar)
    replace(module.SummaryWriter, "add_scalars", _on_scalars)


def hook_wandb(module: Any) -> None:
    replace(module.Run, "log", _on_log)


def hook_disabled_wandb(module: Any) -> None:
    """A disabled run has a `log` of its own, which only updates its summary."""
    replace(module.SummaryDisabled, "update", _on_summary)
