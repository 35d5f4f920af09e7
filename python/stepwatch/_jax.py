"""JAX arrays as pending values, JAX's device, and its compilations."""

import functools
import threading
from typing import Any

import jax
import numpy as np

from . import _core
from ._adapter import Device
from ._pending import Adapted, Failed, Pending, check_size

_ONE_DEVICE = jax.sharding.SingleDeviceSharding
_reader = threading.local()


# A value that is donated to the next step is deleted, so each is copied first, all in one call.
# Checks made while tracing cost nothing on later calls.
@jax.jit
def _stepwatch_copy(*values: jax.Array) -> tuple[jax.Array, ...]:
    for value in values:
        _check("a value", value)
    return tuple(jax.numpy.copy(value) for value in values)


# Arrays that are only waited for are inputs too, so the copies are ready no earlier than they are.
@functools.partial(jax.jit, keep_unused=True)
def _stepwatch_wait(values: list[jax.Array], waits: list[jax.Array]) -> Any:
    return _stepwatch_copy(*values) or (jax.numpy.zeros((), bool),)


def _check(name: str, array: jax.Array) -> None:
    check_size(name, array.size)
    if not any(jax.numpy.issubdtype(array.dtype, kind) for kind in (np.floating, np.integer, bool)):
        raise TypeError(f"{name} must be a real number, not of type {array.dtype}")


def _on_duration(event: str, duration_secs: float, **details: str | int) -> None:
    compiled = event == "/jax/core/compile/backend_compile_duration"
    if compiled and "_stepwatch_" not in str(details.get("fun_name")):
        _core.on_compilation(duration_secs)


jax.monitoring.register_event_duration_secs_listener(_on_duration)


class _Copies:
    """Every call here finds cold caches, so the usual case takes as few as it can."""

    __slots__ = ("_arrays", "_has_waits", "_was_ready", "ready")

    def __init__(self, values: list[Any], waits: list[Any]) -> None:
        for array in values:
            if type(array.sharding) is not _ONE_DEVICE:
                values = [_whole(x) for x in values]
                break
        copy, arguments = _stepwatch_copy, values
        if waits:
            waits = [_local_part(x) for x in waits]
            copy, arguments = _stepwatch_wait, [values, waits]
        # This comes first: it raises for a deleted array, on which is_ready() can crash.
        if jax.sharding.get_abstract_mesh().empty:
            self._arrays = copy(*arguments)
        else:  # The trainer's mesh would refuse a computation on one device.
            with jax.set_mesh(None):
                self._arrays = copy(*arguments)
        self.ready = self._arrays[0].is_ready  # So a poll runs no Python.
        self._has_waits = bool(waits)
        # Polling could only bound the time of work that was done before it was handed over.
        self._was_ready = True
        for array in values + waits:
            if not (hasattr(array, "is_ready") and array.is_ready()):  # A random key has none.
                self._was_ready = False
                break

    def value(self, index: int) -> Any:
        if not hasattr(_reader, "guard"):  # The thread is stepwatch's own, so this is never undone.
            _reader.guard = jax.transfer_guard_device_to_host("allow")
            _reader.guard.__enter__()
        return np.asarray(self._arrays[index]).item()

    def ready_at(self) -> int | None:
        # A failed array is ready too. It raises when it is read, or else here.
        if self._has_waits:
            self._arrays[0].block_until_ready()
        return 0 if self._was_ready else None


def _local_part(array: Any) -> Any:
    """The part that is on one of this process's devices."""
    return array if type(array.sharding) is _ONE_DEVICE else array.addressable_data(0)


def _whole(array: Any) -> Any:
    check_size("a value", array.size)  # One shard of it might have a single element.
    return _local_part(array)


def _copies(values: list[Any], waits: list[Any]) -> Pending:
    try:
        return _Copies(values, waits)
    except jax.errors.JaxRuntimeError as error:
        return Failed(error)


class JaxValues:
    def convert(
        self, names: list[str], arrays: list[Any], waits: list[Any]
    ) -> tuple[list[Adapted], list[Pending]]:
        try:
            together = _Copies(arrays, waits)
        except (ValueError, TypeError, RuntimeError):
            return self._convert_singly(names, arrays, waits)
        return [(together, i) for i in range(len(arrays))], [together] if waits else []

    @staticmethod
    def _convert_singly(
        names: list[str], arrays: list[Any], waits: list[Any]
    ) -> tuple[list[Adapted], list[Pending]]:
        """For when one is bad or has failed, or they are on different devices."""
        for name, array in zip(names + ["wait"] * len(waits), arrays + waits, strict=True):
            if array.is_deleted():
                raise ValueError(f"{name} has been donated or deleted; pass what the step returned")
        for name, array in zip(names, arrays, strict=True):
            _check(name, array)
        return [(_copies([x], []), 0) for x in arrays], [_copies([], [x]) for x in waits]

    def device(self) -> Device | None:
        # Asking for devices would start the backend, and break a later distributed.initialize().
        if not jax._src.xla_bridge.backends_are_initialized():
            return None
        devices = jax.local_devices()

        def memory() -> list[int | None]:
            stats = [device.memory_stats() or {} for device in devices]
            keys = ("bytes_in_use", "peak_bytes_in_use", "pool_bytes", "bytes_limit")
            return [max((s[key] for s in stats if key in s), default=None) for key in keys]

        return Device(devices[0].device_kind, len(devices), memory, None)
