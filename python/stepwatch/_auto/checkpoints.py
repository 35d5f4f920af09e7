"""Saves as the phase "checkpoint", and the saves and loads that give a resume its step."""

import io
import os
from typing import Any

from . import history
from .recording import guarded, recording, replace

_WHAT = "checkpoints"
_PLACE_NAMES = ("f", "filename", "checkpoint_id", "storage_writer", "storage_reader")


def _place(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    given = (*arguments[:1], *map(options.get, _PLACE_NAMES))
    return next((place for place in given if place is not None), None)


def _path_of(place: Any) -> str | None:
    """Of a path, an open file, or torch.distributed.checkpoint's writer or reader."""
    if not isinstance(place, str | os.PathLike):
        place = getattr(place, "name", None) or getattr(place, "path", None)
    return os.fsdecode(place) if isinstance(place, str | os.PathLike) else None


@guarded(_WHAT)
def _begin_save(_saved: object = None, /, *arguments: Any, **options: Any) -> list[Any] | None:
    place = _place(arguments, options)
    # Pickling a tensor saves it into memory too.
    if isinstance(place, io.BytesIO) or not recording.loop.is_here():
        return None
    recording.loop.begin("checkpoint")
    return [place]


@guarded(_WHAT)
def _end_save(begun: list[Any], _result: object) -> None:
    recording.loop.end("checkpoint")
    if recording.run and (path := _path_of(begun[0])):
        history.note_save(path, recording.run.steps)


@guarded(_WHAT)
def _on_load(*arguments: Any, **options: Any) -> None:
    if path := _path_of(_place(arguments, options)):
        history.note_load(path)


def hook_torch(torch: Any) -> None:
    replace(torch, "save", _begin_save, _end_save)
    torch.jit._builtins._register_builtin(torch.save, "aten::save")  # It knows each by its id.
    replace(torch, "load", _on_load)
    on_weights = guarded(_WHAT)(lambda *_, **__: history.note_load(None))
    on_optimizer = guarded(_WHAT)(lambda *_, **__: history.note_optimizer_load())
    replace(torch.nn.Module, "load_state_dict", on_weights)
    replace(torch.optim.Optimizer, "load_state_dict", on_optimizer)


def hook_distributed(module: Any) -> None:
    for name in ("save", "async_save"):
        replace(module, name, _begin_save, _end_save)
    replace(module, "load", lambda *_, **options: _on_load(**options))


def hook_safetensors(module: Any) -> None:
    replace(module, "save_file", _begin_save, _end_save)
    replace(module, "load_file", _on_load)
