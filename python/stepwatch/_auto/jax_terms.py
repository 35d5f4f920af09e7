"""A traced value as a weighted sum of losses, one-number arguments and a constant.

That tells a loss from a running sum of losses, and finds a counter that goes up by one. For an
array, the sum is that of the mean of its elements.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

ONE = 0  # The key of the constant term. An argument's key is its bit; a loss's is an object.


@dataclasses.dataclass(frozen=True)
class Terms:
    factors: Mapping[Any, float]
    losses: float = 0  # How many evaluations of a loss are in each element.
    is_shared: bool = False  # All devices have the same value.

    def times(self, factor: float, losses: float = 1) -> "Terms":
        factors = {key: each * factor for key, each in self.factors.items()}
        return Terms(factors, self.losses * losses, self.is_shared)

    def without(self, key: object) -> "Terms":
        factors = {each: factor for each, factor in self.factors.items() if each != key}
        return Terms(factors, self.losses, self.is_shared)

    @property
    def constant(self) -> float | None:
        return self.factors.get(ONE, 0) if self.factors.keys() <= {ONE} else None

    @property
    def argument(self) -> int:
        """The bit of the argument that this equals, or 0."""
        keys = [key for key in self.factors if isinstance(key, int) and self.factors[key] == 1]
        return keys[0] if len(keys) == len(self.factors) == 1 else 0


def size_of(variable: Any) -> int:
    return math.prod(getattr(variable.aval, "shape", ()))


def constant(value: Any) -> Terms | None:
    """An array on a device is not read."""
    if isinstance(value, int | float | np.ndarray | np.generic) and np.size(value) == 1:
        number = np.asarray(value).item()
        if isinstance(number, int | float):
            return Terms({ONE: number} if number else {})
    # Some releases wrap a literal's array in a class of their own.
    return constant(value.val) if type(value).__name__.endswith("NdArray") else None


def total(parts: Iterable[Terms]) -> Terms:
    factors: dict[Any, float] = {}
    losses, is_shared = 0.0, True
    for part in parts:
        for key, factor in part.factors.items():
            factors[key] = factors.get(key, 0) + factor
        losses += part.losses
        is_shared &= part.is_shared or not part.losses
    return Terms({key: each for key, each in factors.items() if each}, losses, is_shared)


def after(equation: Any, given: Sequence[Terms]) -> Terms | None:
    """The result of a primitive whose operands all have terms."""
    name, size = equation.primitive.name, size_of(equation.outvars[0])
    sizes = [size_of(operand) for operand in equation.invars]
    if not size or not given:
        return None
    first, last = given[0], given[-1]
    if name == "reduce_sum":
        return first.times(sizes[0] / size, sizes[0] / size)
    if name in ("concatenate", "stack"):
        return total(each.times(n / size, n / size) for each, n in zip(given, sizes, strict=True))
    if any(each.losses and n != size for each, n in zip(given, sizes, strict=True)):
        return None
    if name in ("add", "sub"):
        return total([first, last.times(1 if name == "add" else -1)])
    if name == "mul" and first.constant is not None and sizes[0] == 1:
        return last.times(first.constant)
    if name == "mul" and last.constant is not None and sizes[1] == 1:
        return first.times(last.constant)
    if name == "div" and equation.outvars[0].aval.dtype.kind not in "iu" and sizes[1] == 1:
        return first.times(1 / last.constant) if last.constant else _unscaled(first, last.argument)
    return None


def over_devices(equation: Any, given: Terms | None, devices: Mapping[Any, int]) -> Terms | None:
    """The result of `psum`. `devices` has the size of each of the mesh's axes."""
    axes = equation.params["axes"]
    if given is None or equation.params.get("axis_index_groups") or set(axes) - devices.keys():
        return None
    summed = given.times(math.prod(devices[axis] for axis in axes))
    is_shared = all(axis in axes or size == 1 for axis, size in devices.items())
    return dataclasses.replace(summed, is_shared=is_shared)


def _unscaled(scaled: Terms, scale: int) -> Terms | None:
    """The key of a loss that was multiplied by an argument is the pair of the two."""
    if scale and all(isinstance(key, tuple) and key[1] == scale for key in scaled.factors):
        factors = {key[0]: factor for key, factor in scaled.factors.items()}
        return dataclasses.replace(scaled, factors=factors)
    return None


def saturated(equation: Any, cases: Sequence[Terms | None]) -> Terms | None:
    """Optax's counters stop at the largest integer, as `where(n < most, n + 1, most)`."""
    dtype = equation.outvars[0].aval.dtype
    if getattr(dtype, "kind", "") not in ("i", "u"):
        return None
    others = [case for case in cases if case is None or case.constant != np.iinfo(dtype).max]
    return others[0] if len(others) == 1 else None
