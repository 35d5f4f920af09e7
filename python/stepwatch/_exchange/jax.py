"""Ranks that meet in the key-value store of JAX's coordination service."""

from typing import Any

import jax


def _state() -> Any:
    # Private, but the public calls start the backend.
    return jax._src.distributed.global_state


def placement() -> tuple[int, int] | None:
    if not jax.distributed.is_initialized():
        return None
    try:
        return _state().process_id, _state().num_processes
    except AttributeError:
        return jax.process_index(), jax.process_count()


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
