"""CUDA tensors as pending values: copied into pinned slots in stream order, with a timing event.

Stream order makes the copy safe from in-place reuse and graph replay, and nothing here waits.
"""

import threading
from typing import Any

import torch

from . import _core
from ._pending import Adapted, Failed, Pending

_CELLS_PER_SLOT = 16
_SLOTS_PER_BLOCK = 1024


class TorchCuda:
    """Every call into torch.cuda, for one device."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._properties = torch.cuda.get_device_properties(index)
        self._thread = threading.local()

    def name(self) -> str:
        return str(self._properties.name)

    def memory(self) -> list[int | None]:
        stats = torch.cuda.memory_stats_as_nested_dict(self._index)
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        capacity = self._properties.total_memory
        return [allocated["current"], allocated["peak"], reserved["current"], capacity]

    def pinned(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=True)

    def capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    def new_event(self) -> Any:
        return torch.cuda.Event(enable_timing=True, blocking=True)  # type: ignore[no-untyped-call]

    def record(self, event: Any) -> None:
        event.record(torch.cuda.current_stream(self._index))

    def query(self, event: Any) -> bool:
        # A new thread's device is 0, where a query could open a context.
        if not hasattr(self._thread, "ready"):
            torch.cuda.set_device(self._index)
            self._thread.ready = True
        return bool(event.query())


class _Slots:
    """The device as the core's DeviceQueue sees it."""

    def __init__(self, cuda: TorchCuda) -> None:
        self._cuda = cuda
        self._blocks: list[torch.Tensor] = []
        self._events: list[Any] = []
        self._views: dict[tuple[int, int, torch.dtype], torch.Tensor] = {}
        self._filled: dict[int, list[torch.Tensor]] = {}
        self._grow(0)  # Now, since allocating pinned memory may wait for the device.

    def fill(self, slot: int, tensors: list[torch.Tensor]) -> None:
        self._grow(slot)
        cells = [self._cell(slot, i, tensor.dtype) for i, tensor in enumerate(tensors)]
        for cell, tensor in zip(cells, tensors, strict=True):
            cell.copy_(tensor.detach().reshape(1), non_blocking=True)
        self._filled[slot] = cells
        self._cuda.record(self._events[slot])

    def _grow(self, slot: int) -> None:
        while len(self._events) <= slot:
            self._events.append(self._cuda.new_event())
        while len(self._blocks) <= slot // _SLOTS_PER_BLOCK:
            # A tensor made in inference mode could not be written outside it.
            with torch.inference_mode(False):
                self._blocks.append(self._cuda.pinned((_SLOTS_PER_BLOCK, _CELLS_PER_SLOT, 8)))

    def _cell(self, slot: int, index: int, dtype: torch.dtype) -> torch.Tensor:
        view = self._views.get((slot, index, dtype))
        if view is None:
            block, row = divmod(slot, _SLOTS_PER_BLOCK)
            with torch.inference_mode(False):
                view = self._blocks[block][row, index].view(dtype)[:1]
            self._views[slot, index, dtype] = view
        return view

    def done(self, slot: int) -> bool:
        return self._cuda.query(self._events[slot])

    def elapsed_ms(self, start: int, end: int) -> float:
        return float(self._events[start].elapsed_time(self._events[end]))

    def read(self, slot: int, index: int) -> float:
        return self._filled[slot][index].item()


class CudaValues:
    def __init__(self, cuda: TorchCuda, clock: _core.Clock | None) -> None:
        self.cuda = cuda
        self._slots = _Slots(cuda)
        self._queue = _core.DeviceQueue(self._slots, clock)

    def take(self, tensors: list[torch.Tensor]) -> tuple[list[Adapted], Pending]:
        """What each tensor becomes, and a pending object for all the work queued so far."""
        if self.cuda.capturing():
            raise RuntimeError(
                "values cannot be recorded during CUDA graph capture; record them after replay()"
            )
        results: list[Adapted] = []
        for start in range(0, max(len(tensors), 1), _CELLS_PER_SLOT):
            part = tensors[start : start + _CELLS_PER_SLOT]
            pending = self._submit(part)
            results += [(pending, i) for i in range(len(part))]
        return results, pending

    def fence(self) -> Pending | None:
        return None if self.cuda.capturing() else self._submit([])

    def _submit(self, tensors: list[torch.Tensor]) -> Pending:
        try:
            slot = self._queue.acquire()
            self._slots.fill(slot.number, tensors)
        except RuntimeError as error:  # The trainer will meet a device's error for itself.
            return Failed(error)
        return slot
