"""JAX arrays as pending values, JAX's device, and its compilations."""

import functools
from typing import Any

import jax
import numpy as np

from . import _core
from ._adapter import Device
from ._pending import Adapted, Failed, Pending, check_size


# A value that is donated to the next step is deleted, so each is copied first, all in one call.
# The arrays that are only waited for are inputs too, so the copies are ready no earlier than they.
@functools.partial(jax.jit, keep_unused=True)
def _stepwatch_copy(values: list[jax.Array], waits: list[jax.Array]) -> list[jax.Array]:
    return [jax.numpy.copy(value) for value in values] or [jax.numpy.zeros((), bool)]


def _on_duration(event: str, duration_secs: float, **details: str | int) -> None:
    compiled = event == "/jax/core/compile/backend_compile_duration"
    if compiled and "_stepwatch_" not in str(details.get("fun_name")):
        _core.on_compilation(duration_secs)


jax.monitoring.register_event_duration_secs_listener(_on_duration)


class _Copies:
    __slots__ = ("_arrays", "_was_ready")

    def __init__(self, values: list[jax.Array], waits: list[jax.Array]) -> None:
        # Polling can only bound the time of work that was done before it was even handed over.
        self._was_ready = all(x.is_ready() for x in values) and all(x.is_ready() for x in waits)
        self._arrays = _stepwatch_copy(values, waits)

    def ready(self) -> bool:
        if not self._arrays[0].is_ready():
            return False
        self._arrays[0].block_until_ready()  # A failed array is ready too, and raises here.
        return True

    def value(self, index: int) -> Any:
        with jax.transfer_guard_device_to_host("allow"):
            return np.asarray(self._arrays[index]).item()

    def ready_at(self) -> int | None:
        return 0 if self._was_ready else None


def _local(name: str, array: Any) -> Any:
    """The part of an array that is on one of this process's devices."""
    if isinstance(array, jax.core.Tracer):
        raise TypeError(f"{name} is being traced; call stepwatch outside jax.jit and jax.grad")
    if array.is_deleted():
        raise ValueError(f"{name} has been donated or deleted; pass what the step returned")
    return array if array.sharding.num_devices == 1 else array.addressable_data(0)


def _copies(values: list[Any], waits: list[Any]) -> Pending:
    try:
        return _Copies(values, waits)
    except jax.errors.JaxRuntimeError as error:
        return Failed(error)


class JaxValues:
    def convert(
        self, names: list[str], arrays: list[Any], waits: list[Any]
    ) -> tuple[list[Adapted], list[Pending]]:
        values = []
        for name, array in zip(names, arrays, strict=True):
            values.append(_local(name, array))
            check_size(name, array.size)
            if array.dtype.kind == "c":
                raise TypeError(f"{name} must be real, not {array.dtype}")
        waits = [_local("wait", array) for array in waits]
        try:
            together = _copies(values, waits)
        except ValueError:  # They are on different devices.
            return [(_copies([x], []), 0) for x in values], [_copies([], [x]) for x in waits]
        return [(together, i) for i in range(len(values))], [together] if waits else []

    def device(self) -> Device | None:
        # Asking for devices would start the backend, and break a later distributed.initialize().
        if not jax._src.xla_bridge.backends_are_initialized():  # type: ignore[attr-defined]
            return None
        devices = jax.local_devices()

        def memory() -> list[int | None]:
            stats = [device.memory_stats() or {} for device in devices]
            keys = ("bytes_in_use", "peak_bytes_in_use", "pool_bytes", "bytes_limit")
            return [max((s[key] for s in stats if key in s), default=None) for key in keys]

        return Device(devices[0].device_kind, len(devices), memory, None)
