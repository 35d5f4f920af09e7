"""Gives a trainer its callback, unless the script records the run itself. The generic hooks then
time only the parts of its steps."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from .._core import Loop
from .._run.run import Run
from .._signals import pass_on_if_the_scripts
from .._trainers.callback import Host, TrainerCallback
from .._warnings import first_line, print_warning
from .recording import recording, replace
from .settings import setting
from .torch_hooks import front


class _Launched(Host):
    """Under `stepwatch run`, a callback shares the hooks' tracker."""

    def open(
        self, callback: TrainerCallback, dir: Any, options: dict[str, Any]
    ) -> tuple[Run | None, Loop]:
        if recording.stopped and not callback._added_by_hooks:
            return super().open(callback, dir, options)
        _hold()
        if callback._added_by_hooks:
            recording.is_held = False
            recording.options = {}
            try:
                recording.open(options.pop("start_step"), **options)
            finally:
                recording.is_held = True
        else:
            recording.join(Run(dir, **options))
        return recording.run, recording.loop

    def close(self, callback: TrainerCallback) -> None:
        if callback._loop is not recording.loop:
            return super().close(callback)
        recording.leave()
        if callback._added_by_hooks:
            _release()
        else:
            recording.stop()

    def listen(self, listener: Callable[..., None] | None) -> bool:
        front.native.listen(listener)
        return not recording.stopped


def _hold() -> None:
    """Whatever trains before the callback's first hook, such as a search for a learning rate, is
    the trainer's own business."""
    recording.end_training()
    recording.is_held = True
    recording.loop.ask(steps=True, loss=True, counts=True, pauses=True, data=True)


def _release(*_: object) -> None:
    if recording.run is None:
        recording.is_held = False
        recording.loop.ask()


def _add_callback(adapter: str, callbacks: list[Any], first: bool = False) -> None:
    try:
        kind = importlib.import_module(f"stepwatch.{adapter}").StepwatchCallback
        if recording.stopped or any(isinstance(each, kind) for each in callbacks):
            return
        callback = kind(setting("dir"))
        callback._added_by_hooks = True
        callbacks.insert(0 if first else len(callbacks), callback)
    except Exception as error:
        pass_on_if_the_scripts(error)
        print_warning(f"{adapter} is not recorded, after {first_line(error)}")


def _host_callbacks() -> None:
    TrainerCallback._host = _Launched()


def hook_lightning(module: Any) -> None:
    def before_fit(trainer: Any, /, *_: Any, **__: Any) -> bool:
        _hold()
        _add_callback("lightning", trainer.callbacks, first=True)
        return True

    _host_callbacks()
    replace(module.Trainer, "fit", before_fit, _release)


def hook_transformers(module: Any) -> None:
    def before_train(trainer: Any, /, *_: Any, **__: Any) -> bool:
        _hold()
        _add_callback("transformers", trainer.callback_handler.callbacks)
        return True

    _host_callbacks()
    replace(module.Trainer, "train", before_train, _release)


def hook_torchtnt(module: Any) -> None:
    original = module.CallbackHandler.__init__

    @functools.wraps(original)
    def _with_callback(self: Any, callbacks: list[Any]) -> None:
        callbacks = list(callbacks)
        _add_callback("torchtnt", callbacks, first=True)
        original(self, callbacks)

    _host_callbacks()
    module.CallbackHandler.__init__ = _with_callback
