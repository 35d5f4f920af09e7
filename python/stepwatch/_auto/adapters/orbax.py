"""Orbax's saves and restores. Of a save in the background, only the part that blocks is timed."""

import threading
from typing import Any

from ..adapter import Adapter
from ..recording import recording
from .saves import follow_loads, follow_saves

adapter = Adapter("orbax.checkpoint")


class _ManagerSave(threading.local):
    """A manager's `save` is called for each step, and mostly saves nothing."""

    is_open = False
    is_timed = False


_save = _ManagerSave()


def _begin_save(*_: Any, **__: Any) -> bool:
    _save.is_open = True
    return True


def _wait_for_last_save(*_: Any, **__: Any) -> None:
    if _save.is_open and not _save.is_timed:
        _save.is_timed = True
        recording.loop.begin("checkpoint")


def _end_save(_begun: bool, _saved: object) -> None:
    if _save.is_timed:
        recording.loop.end("checkpoint")
    _save.is_open = _save.is_timed = False


@adapter.guarded
def hook_orbax(module: Any) -> None:
    follow_saves(adapter, module.AsyncCheckpointer, "save", "directory")
    follow_saves(adapter, module.Checkpointer, "save", "directory")
    follow_loads(adapter, module.Checkpointer, "restore", "directory")
    adapter.around(module.CheckpointManager, "save", _begin_save, _end_save)
    adapter.around(module.CheckpointManager, "wait_until_finished", _wait_for_last_save)
