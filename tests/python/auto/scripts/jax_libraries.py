"""The loops of jax_loops.py, written with the libraries that people train with."""

import os
import sys
import time

import jax
import jax_loops
import numpy as np
from jax import numpy as jnp
from jax_loops import BATCHES, STEPS, loop, loss_of, start, step, truth


def nnx_loop(train):
    import optax
    from flax import nnx

    class Model(nnx.Module):
        def __init__(self):
            self.w, self.b = nnx.Param(jnp.zeros((3, 2))), nnx.Param(jnp.zeros(()))

        def loss(self, batch):
            return loss_of({"w": self.w[...], "b": self.b[...]}, batch)

    model, metric = Model(), nnx.metrics.Average("loss")
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
    score = nnx.jit(Model.loss)
    for number, batch in enumerate(BATCHES, 1):
        train(model, optimizer, metric, batch)
        if number % 3 == 0:
            score(model, batch)
            metric.reset()
    return nnx.state(model)


def nnx_step(model, optimizer, _metric, batch):
    from flax import nnx

    loss, gradients = nnx.value_and_grad(type(model).loss)(model, batch)
    optimizer.update(model, gradients)
    return loss


def nnx_returned():
    from flax import nnx

    return nnx_loop(nnx.jit(nnx_step)), truth(eval=2)


def nnx_averaged():
    from flax import nnx

    train = nnx.jit(lambda *given: given[2].update(loss=nnx_step(*given)))
    return nnx_loop(train), truth(eval=2)


def nnx_without_loss():
    from flax import nnx

    return nnx_loop(nnx.jit(lambda *given: nnx_step(*given).ndim)), truth(
        eval=2, losses=[None] * STEPS
    )


def linen_language_model():
    import optax
    from flax import linen
    from flax.training import dynamic_scale, train_state

    class Model(linen.Module):
        @linen.compact
        def __call__(self, tokens):
            hidden = linen.remat(linen.Dense)(8)(linen.Embed(16, 8)(tokens))
            return linen.Dense(16)(linen.Dropout(0.1, deterministic=False)(hidden))

    @jax.jit
    def train(state, scale, batch, key):
        def loss_of(weights):
            keys = {"dropout": jax.random.fold_in(key, state.step)}
            logits = state.apply_fn(weights, batch["text"][:, :-1], rngs=keys)
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch["text"][:, 1:])
            return (losses * batch["mask"]).sum() / batch["mask"].sum()

        scale, _, loss, gradients = scale.value_and_grad(loss_of)(state.params)
        return state.apply_gradients(grads=gradients), scale, loss

    texts, key = np.random.default_rng(0).integers(16, size=(STEPS, 4, 9)), jax.random.PRNGKey(0)
    optimizer = optax.apply_if_finite(optax.adamw(0.01), 3)
    state = train_state.TrainState.create(
        apply_fn=Model().apply, params=Model().init(key, texts[0]), tx=optimizer
    )
    scale, losses = dynamic_scale.DynamicScale(), []
    for text in texts:
        state, scale, loss = train(state, scale, {"text": text, "mask": np.ones((4, 8))}, key)
        losses.append(float(loss))
    return state.params, {"losses": losses, "samples": STEPS * 4, "tokens": texts.size}


def pickled_whole():
    """What is pickled for another process must not need stepwatch there."""
    import cloudpickle

    functions = jax.jit(step), jax.grad(loss_of), jax.value_and_grad(loss_of)
    return loop(functions[0]), truth(seen=b"stepwatch._" in cloudpickle.dumps(functions))


def equinox():
    import equinox as eqx

    @eqx.filter_jit(donate="all")
    def train(weights, batch):
        loss, gradients = eqx.filter_value_and_grad(loss_of)(weights, batch)
        return eqx.apply_updates(weights, jax.tree.map(lambda each: -0.1 * each, gradients)), loss

    weights = loop(train)
    eqx.tree_serialise_leaves("weights.eqx", weights)
    return eqx.tree_deserialise_leaves("weights.eqx", start()), truth(checkpoint=1)


def multi_steps(is_one_function=True, by_closure=False, is_compiled=True, is_scheduled=False):
    import optax

    every, batches = 2, BATCHES.reshape(-1, 4, 3)
    if is_scheduled:
        rising = optax.piecewise_constant_schedule(1, {2: 2, 4: 2})
        every = lambda updates: rising(updates).astype("int32")  # noqa: E731
        parts = (1, 1, 2, 2, 4, 4)
        batches = [x for batch, n in zip(BATCHES, parts, strict=True) for x in np.split(batch, n)]
    optimizer = optax.MultiSteps(optax.inject_hyperparams(optax.sgd)(0.1), every)
    if by_closure:
        optimizer = optax.chain(
            optax.scale(0.5), optax.inject_hyperparams(optax.sgd)(0.1), optax.apply_every(2)
        )
    differentiate = jax.jit(jax.value_and_grad(loss_of))

    def apply(weights, state, gradients):
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state

    apply = jax.jit(apply) if is_compiled else apply

    def train(both, batch):
        loss, gradients = differentiate(both[0], batch)
        return apply(*both, gradients), loss

    train = jax.jit(train) if is_one_function else train
    both = loop(train, batches, (start(), optimizer.init(start())))
    return both[0], truth(lr=0.1 if is_one_function else None)


def apply_every():
    return multi_steps(by_closure=True)


def multi_steps_apart():
    return multi_steps(False)


def multi_steps_scheduled():
    return multi_steps(is_scheduled=True)


def multi_steps_scheduled_apart():
    return multi_steps(False, is_scheduled=True)


def multi_steps_outside_jit():
    return multi_steps(False, is_compiled=False)


def apply_every_outside_jit():
    return multi_steps(False, by_closure=True, is_compiled=False)


def frozen_group():
    import optax

    rates = {"frozen": 0.0, "trained": 0.1}
    groups = {name: optax.inject_hyperparams(optax.sgd)(rate) for name, rate in rates.items()}
    optimizer = optax.multi_transform(groups, {"w": "trained", "b": "trained"})

    @jax.jit
    def train(both, batch):
        loss, gradients = jax.value_and_grad(loss_of)(both[0], batch)
        updates, state = optimizer.update(gradients, both[1], both[0])
        return (optax.apply_updates(both[0], updates), state), loss

    return loop(train, BATCHES, (start(), optimizer.init(start())))[0], truth()


def grain_datasets():
    import grain

    def slowly(row):
        time.sleep(0.005)
        return row

    rows = grain.MapDataset.source(list(BATCHES.reshape(-1, 3))).map(slowly)
    batches = rows.to_iter_dataset(grain.ReadOptions(0, 0)).batch(8)
    # The first fetch comes before the run opens, and the last one finds the end.
    return loop(jax.jit(step), batches), truth(data=STEPS)


def grain_loader():
    import grain

    loader = grain.DataLoader(
        data_source=list(BATCHES.reshape(-1, 3)),
        sampler=grain.samplers.IndexSampler(STEPS * 8, num_epochs=1),
        operations=[grain.transforms.Batch(8)],
    )
    return loop(jax.jit(step), loader), truth(data=STEPS)


def torch_loader():
    import torch

    loader = torch.utils.data.DataLoader(BATCHES.reshape(-1, 3), 8, collate_fn=np.stack)
    return loop(jax.jit(step), loader), truth()


def orbax():
    """Goes on for three steps from the last checkpoint. Its state has no count of steps.

    The first attempt fails after its steps.
    """
    import orbax.checkpoint as ocp

    train, weights = jax.jit(step), start()
    options = ocp.CheckpointManagerOptions(should_save_fn=lambda number, _: number % 2 == 0)
    with ocp.CheckpointManager(os.path.abspath("saved"), options=options) as manager:
        if done := manager.latest_step() or 0:
            weights = manager.restore(done, args=ocp.args.StandardRestore(weights))
        for number in range(done + 1, done + 4):
            weights, _ = train(weights, BATCHES[number - 1])
            manager.save(number, args=ocp.args.StandardSave(weights))
    return weights, truth(BATCHES[: done + 3], fails=not done)


def keras_fit(backend="jax", rows=8, optimizer=None, **options):
    os.environ["KERAS_BACKEND"] = backend
    import keras

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.w, self.b = self.add_weight((3, 2), "zeros"), self.add_weight((), "zeros")

        def call(self, batch):
            return keras.ops.matmul(batch, self.w) + self.b

    model = Model()
    model.compile((optimizer or (lambda own: own.SGD(0.1)))(keras.optimizers), "mse", **options)
    inputs, targets = BATCHES.reshape(-1, 3)[:-4], np.ones((STEPS * 8 - 4, 2), "float32")
    if rows < 8:
        inputs, targets = inputs[:-4], targets[:-4]
    history = model.fit(
        inputs,
        targets,
        rows,
        epochs=2,
        verbose=0,
        shuffle=False,
        validation_data=(inputs, targets),
        callbacks=[keras.callbacks.ModelCheckpoint("own.weights.h5", save_weights_only=True)],
    )
    batches = np.split(inputs, range(8, len(inputs), 8)) * 2
    wanted = truth(batches, lr=0.1, eval=2, checkpoint=2, eval_losses=history.history["val_loss"])
    return model.get_weights(), wanted


def keras_on_torch():
    return keras_fit("torch")


def keras_in_executions():
    weights, wanted = keras_fit(steps_per_execution=4)
    losses = np.reshape(wanted["losses"], (2, STEPS))
    losses[:, :4] = losses[:, :4].mean(1, keepdims=True)
    return weights, wanted | {"losses": losses.ravel().tolist()}


def keras_accumulating():
    return keras_fit(rows=4, optimizer=lambda own: own.SGD(0.1, gradient_accumulation_steps=2))


def keras_scaling():
    return keras_fit(optimizer=lambda own: own.LossScaleOptimizer(own.SGD(0.1)))


def keras_changed():
    """Its optimizers lack an attribute that the adapter reads."""
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    def hidden(optimizer):
        if "stepwatch" in sys._getframe(1).f_globals["__name__"]:
            raise AttributeError("variables")
        return optimizer._variables[:]

    keras.optimizers.SGD.variables = property(hidden)
    weights, wanted = keras_fit()
    return weights, {"losses": wanted["losses"], "samples": wanted["samples"]}


if __name__ == "__main__":
    jax_loops.main(globals())
