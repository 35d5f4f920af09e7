"""Equinox's checkpoints. Its steps need no adapter: they are calls of JAX's own transforms."""

from typing import Any

from ..adapter import Adapter
from .saves import follow_loads, follow_saves

adapter = Adapter("equinox")


@adapter.guarded
def hook_equinox(module: Any) -> None:
    follow_saves(adapter, module, "tree_serialise_leaves", "path_or_file")
    follow_loads(adapter, module, "tree_deserialise_leaves", "path_or_file")
