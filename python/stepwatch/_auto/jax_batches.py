"""Which of the arguments that reach the loss gives the counts of samples and tokens."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .jax_program import Data


class Field(NamedTuple):
    data: Data
    array: Any
    part: object  # The position or keyword of the argument that it is in.
    name: str

    @property
    def samples(self) -> int:
        return math.prod(self.array.shape[: self.data.outer_axes + 1]) * self.data.repeats

    @property
    def has_tokens(self) -> bool:
        """A matrix of integers. Bytes are an image's, and a single column is of labels."""
        dtype, rows = self.array.dtype, self.array.shape[self.data.outer_axes :]
        is_no_image = dtype.itemsize > 1 or self.data.is_looked_up
        return len(rows) == 2 and rows[1] > 1 and dtype.kind in "iu" and is_no_image


def _can_be_batch(field: Field) -> bool:
    dtype = getattr(field.array, "dtype", None)
    if not isinstance(dtype, np.dtype) or field.array.ndim <= field.data.outer_axes:
        return False  # A random key has a type of JAX's own.
    return not (dtype == np.uint32 and field.array.shape[field.data.outer_axes :] == (2,))


def _agree(fields: Sequence[Field]) -> bool:
    return len({field.samples for field in fields}) == 1


def _has_indices(fields: Sequence[Field]) -> bool:
    """Weights have none, where a ragged batch such as a graph has."""
    return any(each.array.dtype.kind in "iu" and each.array.dtype.itemsize > 2 for each in fields)


def choose_batch(fields: Sequence[Field], is_named: bool) -> Field | None:
    """None unless all have one length, apart from trees of mixed lengths, as weights are."""
    fields = [field for field in fields if _can_be_batch(field)]
    if not is_named and not _agree(fields):
        parts: dict[object, list[Field]] = {}
        for field in fields:
            parts.setdefault(field.part, []).append(field)
        if any(_has_indices(part) and not _agree(part) for part in parts.values()):
            return None
        fields = [field for part in parts.values() if _agree(part) for field in part]
        if not _agree(fields):
            return None
    named = [field for field in fields if field.name == "input_ids"]
    embedded = [field for field in fields if field.data.is_looked_up and field.has_tokens]
    return next(iter(named or embedded or fields), None)
