"""Work of adjustable length on a framework's default device."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Launched(NamedTuple):
    # On the device: how many launches there have been, this one included.
    number: Any
    # Blocks until the work is done. None if it was done when the launch returned.
    block: Callable[[], object] | None


class Workload(Protocol):
    version: str
    method: str  # How stepwatch times this device.
    caveat: str | None

    def launch(self, amount: int) -> Launched: ...


def _matrix_size(on_cpu: bool) -> int:
    return 384 if on_cpu else 4096


class TorchWork:
    def __init__(self) -> None:
        import torch

        from .._values.gpu import has_events

        self._torch = torch
        kinds = [k for k in ("cuda", "xpu") if has_events(k) and getattr(torch, k).is_available()]
        self._module: Any = getattr(torch, kinds[0]) if kinds else None
        device = kinds[0] if kinds else "cpu"
        self.version = str(torch.__version__)
        self.method = "the device's events" if kinds else "the host's clock"
        has_gpu_code = torch.version.cuda or torch.version.hip
        unused = "this torch is built for a GPU but finds none, so only the CPU was checked"
        self.caveat = unused if has_gpu_code and not kinds else None
        self._number = torch.zeros((), device=device)
        # This kernel runs for a number of cycles, and needs no memory. It is private.
        self._spin = getattr(self._module, "_sleep", None)
        size = 1 if self._spin else _matrix_size(not kinds)
        self._matrix = torch.zeros((size, size), device=device)

    def launch(self, amount: int) -> Launched:
        if self._spin:
            self._spin(amount * 2_000_000)
        else:
            for _ in range(amount):
                self._torch.mm(self._matrix, self._matrix)
        self._number.add_(1)
        if self._module is None:
            return Launched(self._number, None)
        event = self._module.Event()
        event.record()
        return Launched(self._number, event.synchronize)


class JaxWork:
    caveat: str | None = None

    def __init__(self) -> None:
        import jax

        self.version = jax.__version__
        self.method = "a thread that waits for each result"
        size = _matrix_size(jax.default_backend() == "cpu")
        self._matrix = jax.numpy.ones((size, size))
        self._number = jax.numpy.zeros(())

        @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
        def work(amount: int, matrix: Any, number: Any) -> Any:
            matrix = jax.lax.fori_loop(0, amount, lambda _, m: jax.numpy.tanh(m @ m), matrix)
            # Each element is 1, which the compiler cannot know.
            return matrix, number + jax.numpy.round(matrix[0, 0])

        self._work = work

    def launch(self, amount: int) -> Launched:
        self._matrix, self._number = self._work(amount, self._matrix, self._number)
        return Launched(self._number, self._number.block_until_ready)


WORKLOADS: dict[str, Callable[[], Workload]] = {"torch": TorchWork, "jax": JaxWork}
