"""torch tensors as numbers or pending values, torch's device, and its compilations."""

import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import torch

from . import _core
from ._adapter import Device
from ._cuda import CudaValues, TorchCuda
from ._pending import Adapted, Pending, check_size


class _CompileTimer:
    """torch reports only the outermost compilation, so one start time is enough."""

    started = 0.0

    @classmethod
    def start(cls, *_: object) -> None:
        cls.started = time.perf_counter()

    @classmethod
    def end(cls, *_: object) -> None:
        if cls.started:
            _core.on_compilation(time.perf_counter() - cls.started)
        cls.started = 0.0

    @classmethod
    def attach(cls) -> None:
        handler = getattr(sys.modules.get("torch._dynamo"), "callback_handler", None)
        if handler is not None and cls.start not in handler.start_callbacks:
            handler.register_start_callback(cls.start)
            handler.register_end_callback(cls.end)


class _Elsewhere:
    """A copy on a device without CUDA's events, such as MPS, read on the completion thread."""

    def __init__(self, tensor: torch.Tensor, now_ns: Callable[[], int]) -> None:
        self._copy = tensor.detach().flatten()[:1].clone()
        self._now_ns = now_ns
        self._done_at: int | None = None

    def ready(self) -> bool:
        self._copy = self._copy.cpu()
        self._done_at = self._done_at or self._now_ns()
        return True

    def value(self, index: int) -> float:
        return self._copy.item()

    def ready_at(self) -> int | None:
        return self._done_at


class _Collective:
    """An AsyncCollectiveTensor on the CPU, whose read blocks until the other ranks arrive.

    torch lets only the first caller wait for a collective: a second returns at once, with the
    data unfinished. So the completion thread leaves the wait to the trainer while that still has
    the tensor, for up to a second, and both go through one lock.
    """

    def __init__(self, tensor: Any) -> None:
        self._inner = tensor.elem
        self._wrapper = weakref.ref(tensor)
        self._lock = threading.Lock()
        self._patience_ends = time.monotonic() + 1
        self._number: float | None = None
        tensor.trigger_wait = tensor.wait = self._wait
        tensor._stepwatch_pending = self

    def _wait(self) -> torch.Tensor:
        with self._lock:
            result: torch.Tensor = torch.ops._c10d_functional.wait_tensor(self._inner)
            if self._number is None:
                self._number = result.item()
            return result

    def ready(self) -> bool:
        if self._wrapper() is None or time.monotonic() > self._patience_ends:
            self._wait()
        return self._number is not None

    def value(self, index: int) -> Any:
        return self._number

    def ready_at(self) -> int:
        return 0  # The trainer did not wait for it, so it is no part of the step's time.


def _local_part(name: str, tensor: Any) -> Any:
    """A DTensor's local tensor, if that is this rank's whole value. It runs no collective."""
    for placement in tensor.placements:
        averaged = placement.is_partial() and placement.reduce_op == "avg"
        if not placement.is_replicate() and not averaged:
            raise ValueError(
                f"{name} is a DTensor placed as {placement!r}, so this rank has only a part of it; "
                "pass its full_tensor(), or to_local() with this rank's own counts"
            )
    return tensor.detach().to_local()


class TorchValues:
    def __init__(self, clock: _core.Clock | None, use: Callable[[Device | None], None]) -> None:
        self._clock = clock
        self._now_ns = clock.now_ns if clock else _core.steady_ns
        self._use = use
        self._cuda: dict[int, CudaValues] = {}
        self._main: CudaValues | None = None  # Where the values come from.

    def convert(
        self, names: list[str], tensors: list[Any], waits: list[Any]
    ) -> tuple[list[Adapted], list[Pending]]:
        results: list[Adapted] = []
        awaited: list[Pending] = []
        on_cuda: dict[int, dict[int, torch.Tensor]] = {}
        for name, given in zip(names, tensors, strict=True):
            tensor = self._unwrap(name, given)
            check_size(name, tensor.numel())
            if tensor.is_complex() or tensor.is_meta:
                raise TypeError(f"{name} must hold a real number, not {tensor!r}")
            if tensor.is_cuda:
                on_cuda.setdefault(tensor.get_device(), {})[len(results)] = tensor
                results.append(None)
            else:
                results.append(self._convert_one(tensor))
        # An event on the stream covers all that was queued before it, so no tensor is kept.
        waited = {t.get_device() for t in waits if t.is_cuda}
        awaited += [
            _Elsewhere(t, self._now_ns) for t in waits if not (t.is_cuda or t.is_cpu or t.is_meta)
        ]
        for index in sorted(waited | on_cuda.keys()):
            values = on_cuda.get(index, {})
            adapted, last = self._on_device(index).take(list(values.values()))
            for place, result in zip(values, adapted, strict=True):
                results[place] = result
            if index in waited:
                awaited.append(last)
        return results, awaited

    @staticmethod
    def _unwrap(name: str, tensor: Any) -> Any:
        if hasattr(tensor, "placements"):
            tensor = _local_part(name, tensor)
        if tensor.is_cuda and hasattr(tensor, "trigger_wait"):
            tensor = tensor.trigger_wait()  # Makes the stream wait, not the host.
        return tensor

    def _convert_one(self, tensor: Any) -> Adapted:
        if not tensor.is_cpu:
            return _Elsewhere(tensor, self._now_ns), 0
        if getattr(tensor, "completed", True):
            number: float = tensor.item()
            return number
        return getattr(tensor, "_stepwatch_pending", None) or _Collective(tensor), 0

    def _on_device(self, index: int) -> CudaValues:
        values = self._values_of(index)
        if self._main is None:
            self._main = values
            self._use(self.device())
        return values

    def _values_of(self, index: int) -> CudaValues:
        if index not in self._cuda:
            self._cuda[index] = CudaValues(TorchCuda(index), self._clock)
        return self._cuda[index]

    def device(self) -> Device | None:
        _CompileTimer.attach()
        values = self._main
        if values is None:
            # A device with nothing on it is not in use, and must not be given a context.
            if not torch.cuda.is_initialized() or not torch.cuda.memory_reserved():  # type: ignore[no-untyped-call]
                return None
            values = self._values_of(torch.cuda.current_device())
        return Device(values.cuda.name(), 1, values.cuda.memory, values.fence)
