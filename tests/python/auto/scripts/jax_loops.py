"""JAX loops in many styles. Each trains, and returns what a recording of it should have.

The arguments name the loops to run. Each runs in a forked child, which saves importing JAX again
and gives it a run directory of its own. A loop's true losses come from NumPy.
"""

import functools
import hashlib
import json
import os
import pickle
import sys
import threading

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import jax
import numpy as np
from jax import export
from jax import numpy as jnp
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

STEPS = 6
BATCHES = np.random.default_rng(0).normal(size=(STEPS, 8, 3)).astype("float32")
traces = []


def start():
    return {"w": jnp.zeros((3, 2)), "b": jnp.zeros(())}


def loss_of(weights, batch):
    traces.append(batch.shape)
    return ((batch @ weights["w"] + weights["b"] - 1) ** 2).mean()


def descend(weights, gradients):
    return jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients)


def step(weights, batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return descend(weights, gradients), loss


def truth(batches=BATCHES, **changes):
    w, b, losses = np.zeros((3, 2)), 0.0, []
    for batch in batches:
        errors = batch @ w + b - 1
        losses.append((errors**2).mean())
        w, b = w - 0.2 * batch.T @ errors / errors.size, b - 0.2 * errors.mean()
    return {"losses": losses, "samples": sum(map(len, batches)), "eval": 0} | changes


def loop(function, batches=BATCHES, weights=None):
    weights = weights or start()
    for batch in batches:
        weights = function(weights, batch)[0]
    return weights


def decoys():
    """The loss has no name, and is beside numbers that have."""

    @functools.partial(jax.jit, donate_argnums=0)
    def train(weights, batch):
        weights, loss = step(weights, batch)
        return weights, {"loss": loss + 1, "z": [loss.astype("float32")], "lr": jnp.array(0.125)}

    return loop(train), truth(lr=0.125)


def validated_by_its_step():
    train, weights = jax.jit(step), start()
    train(weights, BATCHES[0] + 1)  # To compile it.
    for number, batch in enumerate(BATCHES):
        weights = train(weights, batch)[0]
        for other in [weights, weights, start()] * (number % 2):
            train(other, batch[:5] + 1)
    return weights, truth(eval=3)


def in_two_stages():
    train = jax.jit(step)
    halfway = loop(train, BATCHES[:3])
    weights = loop(train, BATCHES[3:5], halfway)
    return train(weights, BATCHES[5])[0], truth()


def on_a_graph():
    @jax.jit
    def train(weights, graph, labels):
        def loss(weights):
            return loss_of(weights, graph["nodes"]) + 0 * (graph["edges"].sum() + labels.sum())

        value, gradients = jax.value_and_grad(loss)(weights)
        return descend(weights, gradients), value

    graphs = [{"nodes": batch, "edges": np.arange(11)} for batch in BATCHES]
    weights = loop(lambda weights, graph: train(weights, graph, np.ones(2)), graphs)
    return weights, truth(samples=None)


def only_state():
    train = jax.jit(lambda w, batch: [descend(w, jax.grad(loss_of)(w, batch))])
    return loop(train), truth(losses=[None] * STEPS)


def loss_in_aux():
    def twice(weights, batch):
        return (loss := loss_of(weights, batch)), loss

    @jax.jit
    def train(weights, batch):
        gradients, loss = jax.grad(twice, has_aux=True)(weights, batch)
        return jax.jit(descend)(weights, gradients), loss

    return loop(train), truth()


def pullback():
    @jax.jit
    def train(weights, batch):
        loss, pull = jax.vjp(lambda weights: loss_of(weights, batch), weights)
        return descend(weights, pull(1.0)[0]), loss

    return loop(train), truth()


def running_sum():
    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def train(weights, total, batch):
        weights, loss = step(weights, batch)
        return weights, total + loss * len(batch)

    weights, total, batches = start(), jnp.ones(()), [*BATCHES, BATCHES[0, :5], BATCHES[1]]
    for batch in batches:
        weights, total = train(weights, total, batch)
    return weights, truth(batches)


def loss_scale():
    @jax.jit
    def train(state, batch):
        weights, scale = state
        loss, gradients = jax.value_and_grad(lambda w: loss_of(w, batch) * scale)(weights)
        gradients = jax.tree.map(lambda each: each / scale, gradients)
        return (descend(weights, gradients), scale * 2), loss, loss / scale

    return loop(train, weights=(start(), jnp.array(4.0))), truth()


def ahead_of_time():
    static = jax.jit(lambda _, weights, batch: step(weights, batch), static_argnums=0)
    traced = static.trace("name", start(), BATCHES[0]).lower().compile()
    lowered = jax.jit(step).lower(start(), BATCHES[0]).compile()
    return loop(lowered, BATCHES[3:], loop(traced, BATCHES[:3])), truth()


def lowered_to_print():
    train = jax.jit(step)
    train.lower(start(), BATCHES[0]).compile().memory_analysis()
    jax.eval_shape(train, start(), BATCHES[0])
    return loop(train), truth()


def jitted_again():
    return loop(lambda weights, batch: jax.jit(step)(weights, batch=batch)), truth()


def static_mode():
    @functools.partial(jax.jit, static_argnames="trains")
    def run(weights, batch, trains):
        return step(weights, batch) if trains else (weights, loss_of(weights, batch))

    weights = start()
    for batch in BATCHES:
        run(weights, batch, trains=False)
        weights, _ = run(weights, batch, trains=True)
    return weights, truth()


def scanned_steps():
    train = jax.jit(lambda weights, batches: jax.lax.scan(step, weights, batches))
    return loop(train, [BATCHES[:2], BATCHES[2:5], BATCHES[5:]]), truth()


def scanned_steps_on_one_batch():
    @jax.jit
    def train(weights, batch):
        weights, losses = jax.lax.scan(lambda w, _: step(w, batch), weights, length=3)
        return weights, losses.mean()

    wanted = truth([BATCHES[0]] * 6)
    wanted["losses"] = np.repeat(np.reshape(wanted["losses"], (2, 3)).mean(1), 3).tolist()
    return loop(train, [BATCHES[0]] * 2), wanted


def unrolled_steps(reduce=jnp.stack, **changes):
    @jax.jit
    def train(state, batches):
        (weights, speed), losses = state, []
        for batch in batches:
            loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
            speed = jax.tree.map(lambda old, new: 0 * old + new, speed, gradients)
            weights = descend(weights, speed)
            losses.append(loss)
        return (weights, speed), reduce(losses)

    state = loop(train, [BATCHES[:3], BATCHES[3:]], (start(), start()))
    return state, truth(samples=None, **changes)


def unrolled_steps_with_the_first_loss():
    return unrolled_steps(lambda losses: losses[0], losses=[None] * STEPS)


def unrolled_epochs():
    @jax.jit
    def train(weights, batches):
        weights, first = jax.lax.scan(step, weights, batches)
        weights, second = jax.lax.scan(step, weights, batches)
        return weights, jnp.concatenate([first, second])

    return loop(train, [BATCHES]), truth([*BATCHES, *BATCHES], samples=None)


def micro_batches(divisor=1, reduce=lambda total, _: total / 2):
    @jax.jit
    def train(weights, parts):
        def add(sums, part):
            found = jax.value_and_grad(lambda w: loss_of(w, part) / divisor)(weights)
            return jax.tree.map(jnp.add, sums, found), found[0]

        (total, gradients), each = jax.lax.scan(add, (0.0, start()), parts)
        gradients = jax.tree.map(lambda each: each * divisor / 2, gradients)
        return descend(weights, gradients), reduce(total, each)

    return loop(train, BATCHES.reshape(STEPS, 2, 4, 3)), truth()


def divided_micro_batches():
    return micro_batches(2, lambda total, _: total)


def listed_micro_batches():
    return micro_batches(1, lambda _, each: (each[-1], each))


def accumulated(differentiate=None, apply=None):
    differentiate = differentiate or jax.jit(jax.value_and_grad(loss_of))
    apply, weights = apply or jax.jit(descend), start()
    for batch in BATCHES:
        halves = [differentiate(weights, half)[1] for half in (batch[:4], batch[4:])]
        weights = apply(weights, jax.tree.map(lambda a, b: (a + b) / 2, *halves))
    return weights, truth()


def accumulated_eagerly():
    return accumulated(jax.value_and_grad(loss_of), descend)


def put_aside(state, batch, choose, axis=None):
    """Every second call updates."""
    weights, total, calls = state
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    gradients = jax.lax.pmean(gradients, axis) if axis else gradients
    total = jax.tree.map(lambda old, new: old + new / 2, total, gradients)
    updated = descend(weights, total), jax.tree.map(jnp.zeros_like, total)
    return (*choose(calls, updated, (weights, total)), calls + 1), loss


def by_cond(calls, updated, waiting):
    return jax.lax.cond((calls + 1) % 2 == 0, lambda: updated, lambda: waiting)


def by_where(calls, updated, waiting):
    return jax.tree.map(lambda new, old: jnp.where(calls % 2 < 1, old, new), updated, waiting)


def accumulated_by_cond(choose=by_cond):
    train = jax.jit(functools.partial(put_aside, choose=choose), donate_argnums=0)
    return loop(train, BATCHES.reshape(-1, 4, 3), (start(), start(), jnp.array(0))), truth()


def accumulated_by_where():
    return accumulated_by_cond(by_where)


def accumulated_by_its_rate():
    @jax.jit
    def train(state, batch):
        weights, total, calls = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        total, rate = jax.tree.map(jnp.add, total, gradients), jnp.where(calls % 2, 0.5, 0.0)
        weights = descend(weights, jax.tree.map(lambda each: rate * each, total))
        total = jax.tree.map(lambda each: jnp.where(calls % 2, 0, each), total)
        return (weights, total, calls + 1), loss

    return loop(train, BATCHES.reshape(-1, 4, 3), (start(), start(), jnp.array(0))), truth()


def accumulated_by_the_loops_count():
    train = jax.jit(lambda both, calls, batch: put_aside((*both, calls), batch, by_cond))
    both = start(), start()
    for calls, batch in enumerate(BATCHES.reshape(-1, 4, 3)):
        both = train(both, calls, batch)[0][:2]
    return both, truth()


def accumulated_and_mapped():
    train = jax.pmap(functools.partial(put_aside, choose=by_cond, axis="d"), "d")
    state = jax.tree.map(lambda each: np.stack([each] * 2), (start(), start(), jnp.array(0)))
    return loop(train, BATCHES.reshape(-1, 2, 2, 3), state), truth()


def partly_frozen_at_first():
    """One weight waits for a counter, and the rate starts at 0. Each call is still a step."""

    @jax.jit
    def train(state, batch):
        weights, _, calls = state
        loss, slope = jax.value_and_grad(loss_of)(weights, batch)
        moves = {"w": jnp.where(calls < 3, 0, slope["w"]), "b": slope["b"]}
        moves = jax.tree.map(lambda each: each * (calls / 6), moves)
        return (descend(weights, moves), slope, calls + 1), loss

    state, losses = (start(), start(), jnp.array(0)), []
    for batch in BATCHES:
        state, loss = train(state, batch)
        losses.append(float(loss))
    return state, truth(losses=losses)


def mapped(shares=True):
    def train(weights, batch):
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        weights = descend(weights, jax.lax.pmean(gradients, "d"))
        return weights, jax.lax.pmean(loss, "d") if shares else loss

    weights = jax.tree.map(lambda each: np.stack([each] * 2), start())
    return loop(jax.pmap(train, "d"), BATCHES.reshape(STEPS, 2, 4, 3), weights), truth()


def mapped_with_own_losses():
    return mapped(False)


def on_a_mesh():
    from jax.experimental.pjit import pjit

    mesh = Mesh(jax.devices(), "d")
    with mesh:
        batches = [jax.device_put(each, NamedSharding(mesh, P("d"))) for each in BATCHES]
        return loop(pjit(step), batches), truth()


def shard_mapped():
    if not (shard_map := getattr(jax, "shard_map", None)):
        from jax.experimental.shard_map import shard_map

    def train(weights, batch):
        shared = lambda weights: jax.lax.pmean(loss_of(weights, batch), "d")  # noqa: E731
        loss, gradients = jax.value_and_grad(shared)(weights)
        return descend(weights, jax.lax.pmean(gradients, "d")), loss

    mesh = Mesh(jax.devices(), "d")
    return loop(
        jax.jit(shard_map(train, mesh=mesh, in_specs=(P(), P("d")), out_specs=P()))
    ), truth()


def frozen_weights():
    @jax.jit
    def train(weights, frozen, batch):
        return step(weights, batch @ frozen[0] + frozen[1])

    frozen = [jnp.eye(3), jnp.zeros(3)]
    return loop(lambda weights, batch: train(weights, frozen, batch)), truth()


def drawn_from_a_data_set():
    train = jax.jit(lambda weights, data, i: step(weights, data[i * 8 + jnp.arange(8)]))
    return loop(lambda w, i: train(w, BATCHES.reshape(-1, 3), i), range(STEPS)), truth(samples=None)


def attacked():
    @jax.jit
    def train(weights, batch):
        loss, slope = jax.value_and_grad(lambda batch: 2 * loss_of(weights, batch))(batch)
        weights, own = step(weights, batch + 0 * slope)
        return weights, loss, own

    return loop(train), truth()


def sharpness_aware():
    @jax.jit
    def train(weights, batch):
        loss, slope = jax.value_and_grad(loss_of)(weights, batch)
        moved = jax.tree.map(lambda weight, each: weight + 0 * each, weights, slope)
        return descend(weights, jax.grad(loss_of)(moved, batch)), loss

    return loop(train), truth()


def with_rollouts():
    """The environment's state is an argument with rows, and is no batch."""

    def update(state, _):
        seen, rollout = jax.lax.scan(lambda seen, _: (jnp.sin(seen), seen), state[1], length=2)
        weights, losses = jax.lax.scan(step, state[0], rollout)
        return (weights, seen), losses

    state, losses = jax.jit(lambda x: jax.lax.scan(update, x, length=3))((start(), BATCHES[0]))
    return state, truth(losses=np.ravel(losses).tolist(), samples=None)


def gan_in_one_function():
    @jax.jit
    def train(both, batch):
        weights, loss = step(both[0], batch)
        other, gradient = jax.value_and_grad(lambda noise: (noise**2).sum())(both[1])
        return (weights, both[1] - gradient / 4), other, loss

    return loop(train, weights=(start(), jnp.ones(1))), truth(key="loss_1")


def gan():
    @jax.jit
    def generate(noise):
        loss, gradient = jax.value_and_grad(lambda noise: (noise**2).sum())(noise)
        return noise - gradient / 4, loss

    train, weights, noise = jax.jit(step), start(), jnp.ones(1)
    for batch in BATCHES:
        weights, _ = train(weights, batch)
        noise, _ = generate(noise)
    return weights, truth(losses=[None, *(0.25**i for i in range(1, STEPS))], key="loss_2")


def evaluated():
    train, score, weights = jax.jit(step), jax.jit(loss_of), start()
    act = jax.jit(lambda weights, batch: batch @ weights["w"])
    for number, batch in enumerate(BATCHES, 1):
        act(weights, batch)
        weights, _ = train(weights, batch)
        if number % 3 == 0:
            score(weights, batch), score(weights, batch[:2])
    return weights, truth(eval=2)


def on_a_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(loop(jax.jit(step))))
    thread.start()
    thread.join()
    return results[0], truth()


def handled_as_usual():
    """Returns what the script can see of a jitted function."""

    class Model:
        @functools.partial(jax.jit, static_argnums=0)
        def train(own, weights, self):
            """A step."""
            return step(weights, self)

    def refuse(weights, batch):
        raise KeyError("the script's")

    model, train = Model(), jax.jit(step, donate_argnums=0)
    train.note = "kept"
    seen = [Model.train.__doc__, Model.train.__name__, train.__wrapped__ is step, train.note]
    seen += [repr(train).split(" at ")[0], jax.jit(step).lower(start(), BATCHES[0]).as_text()]
    seen.append(export.export(train)(start(), BATCHES[0]).fun_name)
    seen += [pickle.loads(pickle.dumps(each)) is each for each in (jax.jit, jax.value_and_grad)]
    for function, arguments in ((jax.jit(refuse), (start(), 1)), (jax.grad(refuse), (start(), 1))):
        try:
            function(*arguments)
        except KeyError as error:
            seen.append(str(error))
    donated = loop(lambda weights, batch: model.train(weights, self=batch), BATCHES[:3])
    weights = loop(train, BATCHES[3:], donated)
    try:
        train(weights)
    except TypeError as error:
        seen.append(str(error))
    return weights, truth(seen=[*seen, donated["w"].is_deleted(), train._cache_size()])


def report(name, train):
    weights, wanted = train()
    numbers = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(weights))
    own = {"name": name, "weights": hashlib.sha256(numbers).hexdigest(), "traces": traces}
    print(json.dumps(own | wanted), flush=True)
    return wanted


def main(loops):
    for name in sys.argv[1:]:
        if os.fork() == 0:
            if "STEPWATCH_RUN_DIR" in os.environ:
                os.environ["STEPWATCH_RUN_DIR"] += f"-{name}"
            if report(name, loops[name]).get("fails"):
                raise RuntimeError("the job has failed")
            sys.exit()
        os.wait()


if __name__ == "__main__":
    main(globals())
