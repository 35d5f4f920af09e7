"""Keras 3's learning rate, data waits, evaluations and checkpoints, on JAX and on torch.

The backend's hooks find the steps, the counts and each batch's own loss.
"""

import sys
from typing import Any

from ..adapter import Adapter
from ..recording import recording
from .fetches import Fetches, wrap_result
from .saves import follow_loads, follow_saves

adapter = Adapter("keras")
# Among the optimizer's variables in the training in progress. A schedule's rate is no variable.
_place_of_rate: int | None = None


def _place_of(variable: Any, optimizer: Any) -> int | None:
    return next((i for i, each in enumerate(optimizer.variables) if each is variable), None)


def _before_training(callbacks: Any, /, *_: Any, **__: Any) -> None:
    global _place_of_rate
    adapter.ask(pauses=True)
    optimizer = getattr(callbacks.model, "optimizer", None)
    rate = getattr(getattr(optimizer, "inner_optimizer", optimizer), "_learning_rate", None)
    _place_of_rate = None if rate is None else _place_of(rate, optimizer)


def _before_batch(callbacks: Any, /, *_: Any, **__: Any) -> None:
    if _place_of_rate is None:
        return
    model = callbacks.model
    # During an epoch on JAX, the variables' values are in the trainer's state alone.
    if getattr(model, "_jax_state_synced", True):
        recording.loop.add(lr=model.optimizer.variables[_place_of_rate].value)
    else:
        recording.loop.add(lr=model._jax_state["optimizer_variables"][_place_of_rate])


def _after_evaluation(_callbacks: Any, /, logs: Any = None) -> None:
    recording.loop.add_to("eval", loss=(logs or {}).get("loss"))


def _before_traced_update(optimizer: Any, /, optimizer_variables: Any, *_: Any, **__: Any) -> None:
    from .. import jax_marks

    if period := optimizer.gradient_accumulation_steps:
        calls = optimizer_variables[_place_of(optimizer._iterations, optimizer)]
        jax_marks.mark_period(period, [(calls, 1)])


@adapter.guarded
def hook_keras(module: Any) -> None:
    backend = module.backend.backend() if hasattr(module, "src") else None
    if backend not in ("jax", "torch") or not module.__version__.startswith("3"):
        return
    callbacks, trainer = (
        module.callbacks.CallbackList,
        sys.modules[f"keras.src.backend.{backend}.trainer"],
    )
    adapter.around(callbacks, "on_train_begin", _before_training)
    adapter.around(callbacks, "on_train_batch_begin", _before_batch)
    adapter.around(callbacks, "on_test_end", _after_evaluation, needs=["logs"])
    adapter.phase(module.Model, "evaluate", "eval")
    for name in ("save", "save_weights"):
        follow_saves(adapter, module.Model, name, "filepath")
    follow_loads(adapter, module.Model, "load_weights", "filepath")
    follow_loads(adapter, sys.modules["keras.src.saving.saving_lib"], "load_model", "filepath")
    if backend == "jax":
        optimizer = sys.modules["keras.src.optimizers.base_optimizer"].BaseOptimizer
        adapter.around(
            optimizer, "stateless_apply", _before_traced_update, needs=["optimizer_variables"]
        )
        # The step's function fetches its batch itself, from the iterator that this gives.
        epochs = trainer.JAXEpochIterator
        wrap_result(adapter, epochs, "_get_iterator", lambda own: Fetches(adapter, iter(own), None))
