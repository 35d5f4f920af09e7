"""Ranks that meet in the key-value store of JAX's coordination service."""

from typing import Any

import jax


def _state() -> Any:
    # Private, but the public calls start the backend.
    return jax._src.distributed.global_state


def placement() -> tuple[int, int] | None:
    try:
        state = _state()
        return None if state.client is None else (state.process_id, state.num_processes)
    except AttributeError:
        started = getattr(jax.distributed, "is_initialized", bool)()  # From JAX 0.5 on.
        return (jax.process_index(), jax.process_count()) if started else None


def connect(prefix: str, rank: int, world_size: int) -> "CoordinationExchange":
    return CoordinationExchange(_state().client, prefix, rank)


class CoordinationExchange:
    def __init__(self, client: Any, prefix: str, rank: int) -> None:
        # Looked up now, so that a JAX without them falls back to the directory.
        self._set = client.key_value_set_bytes
        self._list = client.key_value_dir_get_bytes
        self._delete = client.key_value_delete
        self._prefix = prefix
        self._own = f"{prefix}board/0" if rank == 0 else f"{prefix}notes/{rank}"
        self._others = f"{prefix}notes/" if rank == 0 else f"{prefix}board/"

    def post(self, message: bytes) -> None:
        self._set(self._own, message, allow_overwrite=True)

    def fetch(self) -> list[bytes]:
        return [message for _, message in self._list(self._others)]

    def close(self, everyone_done: bool) -> None:
        if everyone_done:
            self._delete(self._prefix)
