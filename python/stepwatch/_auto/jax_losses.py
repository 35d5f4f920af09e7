"""Takes the loss out of a result that has one for each device, micro-batch or step."""

import functools
from typing import Any

import jax

from .._core import uncompiled
from .._values.jax_values import _outside_mesh, _unchecked


# This module is imported before `jax.jit` is hooked, so these calls are not watched.
@functools.partial(jax.jit, static_argnums=(1, 2))
def _stepwatch_means(losses: jax.Array, steps: int, factor: float) -> jax.Array:
    return losses.astype("float32").reshape(steps, -1).mean(1) / factor


@uncompiled
def _means(losses: jax.Array, steps: int, factor: float) -> Any:
    if losses.size == 1 and factor == 1:
        return losses
    with _outside_mesh(), _unchecked():
        return _stepwatch_means(losses, steps, factor)


def parts_of_loss(array: Any, steps: int, factor: float, is_shared: bool) -> list[Any]:
    """Arrays, each on one device, whose mean is the loss. Each has one number, or one a step.

    No collective is run: the parts that are on other hosts are those ranks' to record.
    """
    shards = [shard for shard in array.addressable_shards if shard.replica_id == 0]
    if is_shared or not shards:
        shards = array.addressable_shards[:1]
    rows = steps if shards[0].data.size % steps == 0 else 1
    if rows > 1 and len(shards) > 1:
        return []
    return [_means(shard.data, rows, factor) for shard in shards]
