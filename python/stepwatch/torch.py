"""Helpers for torch models."""

from typing import Any

import torch

from ._core import Phase
from ._run import Run

__all__ = ["time_forward"]


class _ForwardHooks:
    def __init__(self, run: Run, module: torch.nn.Module) -> None:
        self._run = run
        self._open: list[Phase | None] = []
        self._handles = [
            module.register_forward_pre_hook(self._begin),
            module.register_forward_hook(self._end, always_call=True),
        ]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _begin(self, *_: Any) -> None:
        try:
            self._open.append(self._run.phase("forward").begin())
        except RuntimeError:  # The model has outlived the run.
            self._open.append(None)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _end(self, *_: Any) -> None:
        if self._open and (phase := self._open.pop()):
            phase.end()

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model, such as a moving average, is not timed."""
        return _Inert, ()


class _Inert:
    def _begin(self, *_: Any) -> None:
        pass

    def _end(self, *_: Any) -> None:
        pass


def time_forward(run: Run, module: torch.nn.Module) -> _ForwardHooks:
    """Records each forward pass of `module` as the phase "forward", until `.remove()`.

    It shows which rank's device is slow. Hook the module inside DistributedDataParallel, whose own
    forward pass waits for the other ranks.
    """
    return _ForwardHooks(run, module)
