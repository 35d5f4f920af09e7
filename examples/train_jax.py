"""A byte-level language model in JAX, with donated state, that learns its own source.

python examples/train_jax.py runs/jax

For several processes, start each with the same --coordinator and --processes, and its own --rank.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import stepwatch

CONTEXT = 8
BATCH = 256  # For each device.

Params = dict[str, jax.Array]


def loss_of(params: Params, batch: jax.Array) -> jax.Array:
    features = params["embed"][batch[:, :-1]].reshape(len(batch), -1)
    logits = jax.nn.gelu(features @ params["hidden"]) @ params["out"]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), batch[:, -1:], axis=1).mean()


@functools.partial(jax.jit, donate_argnums=0)
def train_step(params: Params, batch: jax.Array) -> tuple[Params, jax.Array]:
    loss, grads = jax.value_and_grad(loss_of)(params, batch)
    return jax.tree.map(lambda param, grad: param - 0.5 * grad, params, grads), loss


def batches(text: bytes, count: int, sharding: jax.sharding.Sharding) -> Iterator[jax.Array]:
    rng = np.random.default_rng(jax.process_index())
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(text, np.uint8), CONTEXT + 1)
    for _ in range(count):
        local = rng.choice(windows, BATCH * jax.local_device_count()).astype(np.int32)
        yield jax.make_array_from_process_local_data(sharding, local)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--text", type=Path, default=Path(__file__))
    parser.add_argument("--coordinator", metavar="HOST:PORT")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--rank", type=int)
    args = parser.parse_args()
    if args.coordinator:
        jax.distributed.initialize(
            args.coordinator, args.processes, args.rank, coordinator_bind_address=args.coordinator
        )

    mesh = jax.sharding.Mesh(np.array(jax.devices()), "data")
    rng = np.random.default_rng(0)
    shapes = {"embed": (256, 16), "hidden": (16 * CONTEXT, 128), "out": (128, 256)}
    params = {name: 0.2 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    params = jax.device_put(params, jax.NamedSharding(mesh, jax.P()))
    loader = batches(args.text.read_bytes(), args.steps, jax.NamedSharding(mesh, jax.P("data")))

    # A sharded batch has the whole job's shape, so its counts are global.
    with stepwatch.Run(args.dir, counts="global", log_every=20, total_steps=args.steps) as run:
        for batch in run.data(loader):
            params, loss = train_step(params, batch)
            run.step(loss=loss, tokens=len(batch), bytes=len(batch))  # Does not wait for the loss.


if __name__ == "__main__":
    main()
