"""What a run stores of its set-up."""

import argparse
import dataclasses
import math
import numbers
import platform
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .._core import without_credentials

_MAX_DEPTH = 60
_LIBRARIES = ("torch", "jax", "jaxlib", "numpy", "lightning", "transformers", "torchtnt")


def plain_config(config: object) -> dict[str, Any]:
    """The hyperparameters as JSON can hold them; anything else is kept as its text."""
    plain = {} if config is None else _plain(config, 0)
    if not isinstance(plain, dict):
        kind = type(config).__name__
        raise TypeError(f"config must be a dict, a dataclass or an argparse namespace, not {kind}")
    return plain


def _plain(value: object, depth: int) -> object:
    if depth > _MAX_DEPTH:
        raise ValueError(f"config is nested more than {_MAX_DEPTH} deep, or contains itself")
    if isinstance(value, argparse.Namespace):
        value = vars(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, Mapping):
        return {_text(name): _plain(item, depth + 1) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item, depth + 1) for item in value]
    return _text(value)


def _text(value: object) -> str:
    # A file name can hold lone surrogates, which are not Unicode.
    return without_credentials(str(value).encode(errors="backslashreplace").decode())


def library_versions() -> dict[str, str]:
    """Of Python, and of the frameworks that the user has imported."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    found = {name: str(version) for name, version in loaded.items() if version}
    return {"python": platform.python_version(), **found}
