"""AXLearn's step number, data waits, evaluations and checkpoints.

The hooks in JAX find the steps, the loss, the counts and the learning rate in its compiled step.
"""

import sys
from collections.abc import Mapping
from typing import Any

from ..adapter import Adapter
from ..recording import recording
from .saves import follow_loads, follow_saves

adapter = Adapter("axlearn")
_hooked_calculators: set[type] = set()
_evaluation = ""  # The phase of the evaler that is being asked to run.


def _after_preparation(trainer: Any, _will_train: object) -> None:
    adapter.ask(pauses=True)
    recording.options["own_count"] = trainer.step
    if isinstance(trainer.config.max_step, int):
        recording.options["total_steps"] = trainer.config.max_step


def _on_event(_trainer: Any, /, event: Any, *_: Any, **__: Any) -> None:
    if event.name == "START_DATA_LOADING":
        recording.loop.switch_to("data")
    elif event.name == "END_DATA_LOADING":
        recording.loop.switch_to("")


def _before_new_evaler(_evaler: Any, /, cfg: Any, **_: Any) -> None:
    """An evaler is asked to run after each step. Only if it does run is its calculator started."""
    calculator = cfg.metric_calculator.klass
    if calculator not in _hooked_calculators:
        _hooked_calculators.add(calculator)
        adapter.around(calculator, "init_state", _begin_evaluation)


def _before_evaler(evaler: Any, /, *_: Any, **__: Any) -> bool:
    global _evaluation
    _evaluation = "eval" if evaler.name == "eval" else f"eval/{evaler.name}"
    return True


def _begin_evaluation(*_: Any, **__: Any) -> None:
    recording.loop.switch_to(_evaluation)


def _loss_in(modules: list[Mapping[str, Any]]) -> Any:
    """Summaries are nested as the model's modules are. None if two at one depth have a loss."""
    losses = [module["loss"] for module in modules if "loss" in module]
    if losses or not modules:
        return losses[0] if len(losses) == 1 else None
    return _loss_in([x for module in modules for x in module.values() if isinstance(x, Mapping)])


def _after_evaler(_begun: bool, result: Any) -> None:
    global _evaluation
    phase, _evaluation = _evaluation, ""
    loss = _loss_in([result[1]]) if result and result[1] else None
    if loss is not None:
        # A WeightedSummary has the mean as an attribute; an array's `mean` is a method.
        recording.loop.add_to(phase, loss=loss if callable(loss.mean) else loss.mean)
    recording.loop.switch_to("")


@adapter.guarded
def hook_trainer(module: Any) -> None:
    trainer, evaler = module.SpmdTrainer, module.SpmdEvaler
    adapter.around(trainer, "_prepare_training", lambda own, /, *_, **__: own, _after_preparation)
    adapter.around(trainer, "_maybe_record_event", _on_event, needs=["event"])
    adapter.around(evaler, "__init__", _before_new_evaler, needs=["cfg"])
    adapter.around(evaler, "eval_step", _before_evaler, _after_evaler)
    storage = sys.modules["axlearn.common.checkpointer"].TensorStoreStateStorage
    follow_saves(adapter, storage, "save_to_dir", "ckpt_dir")
    follow_loads(adapter, storage, "restore_from_dir", "ckpt_dir")
