"""Helpers for torch models."""

import contextlib
from typing import Any

import torch

from ._core import Phase
from ._run.run import Run

__all__ = ["ForwardTimer", "time_forward"]


class ForwardTimer:
    """What `time_forward` returns."""

    def __init__(self, run: Run | None = None, module: torch.nn.Module | None = None) -> None:
        self._run = run
        self._open: list[Phase] = []
        self._handles = []
        if module is not None:
            self._handles.append(module.register_forward_pre_hook(self._begin))
            self._handles.append(module.register_forward_hook(self._end, always_call=True))

    def _begin(self, *_: Any) -> None:
        if not torch.compiler.is_compiling() and self._run is not None:
            with contextlib.suppress(RuntimeError):  # The model may outlive the run.
                self._open.append(self._run.phase("forward").begin())

    def _end(self, *_: Any) -> None:
        if not torch.compiler.is_compiling() and self._open:
            self._open.pop().end()

    def remove(self) -> None:
        """Takes the hooks off the module."""
        for handle in self._handles:
            handle.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model, such as a moving average, is not timed."""
        return ForwardTimer, ()


def time_forward(run: Run, module: torch.nn.Module) -> ForwardTimer:
    """Records each forward pass of `module` as the phase "forward", until `.remove()`.

    It shows which rank's device is slow. Hook the module inside DistributedDataParallel, whose own
    forward pass waits for the other ranks. Inside compiled code the hooks do nothing, so hook what
    torch.compile returned.
    """
    return ForwardTimer(run, module)
