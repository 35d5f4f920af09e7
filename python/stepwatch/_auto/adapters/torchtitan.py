"""torchtitan's Trainer. From 0.4 on, its `engine` has the state that the Trainer had before.

Forward and backward may be replayed from a CUDA graph, so every hook is outside them.
"""

import sys
import weakref
from typing import Any

from .. import history
from ..adapter import Adapter
from ..recording import guarded, recording, replace
from .fetches import Fetches, wrap_result

_adapter = Adapter("torchtitan")
_loop = recording.loop


class _Training:
    def __init__(self, trainer: Any) -> None:
        self.trainer = weakref.ref(trainer)
        state = _state_of(trainer)
        has_engine = state is not trainer
        layout = state.parallelism_context if has_engine else state.parallel_dims
        self.context_ranks: int = layout.cp
        self.has_loss: bool = not layout.pp_enabled or state.pp_has_last_stage
        # Without an engine, the count goes up before the step.
        done = state.num_completed_steps if has_engine else state.step - 1
        recording.end_training()
        if done:
            history.note_load(state.checkpointer._create_checkpoint_id(done))
        recording.open(
            done,
            total_steps=trainer.config.training.steps,
            model_parallel_size=layout.non_data_parallel_size,
            flops_per_token=trainer.metrics_processor.num_flops_per_token,
        )
        recording.tell("introduction", "the steps, the loss and the tokens are torchtitan's own")

    def begin_step(self, trainer: Any) -> None:
        state = _state_of(trainer)
        self.step = state.step if state is trainer else state.num_completed_steps + 1
        self.lr = next(iter(_schedulers_of(trainer).get_metrics().values()))
        self.tokens_before = state.ntokens_seen
        self.loss_tokens: int | None = None
        self.loss_sum: Any = None

    def add_loss(self, loss: Any, job_tokens: Any) -> None:
        """The loss is this rank's sum, divided by the whole job's loss tokens in the step."""
        if self.has_loss and loss is not None:
            share = _local(loss.detach()).float() * _local(job_tokens).flatten()[0]
            self.loss_sum = share if self.loss_sum is None else self.loss_sum + share

    def end_step(self) -> None:
        if self.loss_tokens is None or (self.has_loss and self.loss_sum is None):
            raise ValueError("a step had no loss, or no count of its tokens")
        # Context parallelism splits a batch after the loss tokens are counted, and before the rest.
        tokens = _state_of(self.trainer()).ntokens_seen - self.tokens_before
        _loop.step(
            step=self.step,
            loss_sum=self.loss_sum * self.context_ranks if self.has_loss else None,
            loss_tokens=self.loss_tokens,
            tokens=tokens * self.context_ranks,
            lr=self.lr,
        )


_training: _Training | None = None
_hooked: set[tuple[type, str]] = set()


def _state_of(trainer: Any) -> Any:
    return getattr(trainer, "engine", trainer)


def _schedulers_of(trainer: Any) -> Any:
    return (trainer.engine.optim if hasattr(trainer, "engine") else trainer).lr_schedulers


def _local(tensor: Any) -> Any:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _begin_step(trainer: Any, /, *_: Any, **__: Any) -> None:
    global _training
    if _training is None or _training.trainer() is not trainer:
        _training = _Training(trainer)
    _training.begin_step(trainer)


def _end_step(_begun: bool, _result: None) -> None:
    if _training:
        _training.end_step()


def _on_trace_scalars(scalars: dict[str, Any], *_: Any, **__: Any) -> None:
    if _training and "local_valid_tokens" in scalars:
        _training.loss_tokens = scalars["local_valid_tokens"]


def _on_loss(job_tokens: Any, result: Any) -> None:
    if _training:
        _training.add_loss(getattr(result, "loss", result), job_tokens)


def _on_validation(_metrics: object, loss: float, *_: Any, **__: Any) -> None:
    if _training and _training.has_loss:
        _loop.add_to("eval", loss=loss)


def _begin_save(checkpointer: Any, curr_step: int, last_step: bool = False) -> str | None:
    """The trainer calls this after every step, and the checkpointer decides."""
    if not checkpointer._should_save(curr_step, last_step):
        return None
    _loop.switch_to("checkpoint")
    return str(checkpointer._create_checkpoint_id(curr_step))


def _end_save(path: str, saved: bool | None) -> None:
    _loop.switch_to("")
    if saved and recording.run:
        history.note_save(path, recording.run.steps)


def _is_new(user: object, method: str) -> bool:
    is_new = user is not None and (type(user), method) not in _hooked
    _hooked.add((type(user), method))
    return is_new


def _around(user: object, method: str, *hooks: Any, **options: Any) -> None:
    """Hooks the object's own class, since subclasses override these methods."""
    if _is_new(user, method):
        _adapter.around(type(user), method, *hooks, **options)


def _before_training(trainer: Any, /, *_: Any, **__: Any) -> None:
    state = _state_of(trainer)
    fetch, passes, tokens = (
        ("batch_generator", "forward_backward_step", "global_valid_tokens")
        if state is trainer
        else ("microbatch_generator", "forward_backward", "global_loss_token_counts")
    )
    if _is_new(trainer, fetch):
        logger = sys.modules["torchtitan.observability.structured_logger"]
        _adapter.around(logger, "log_trace_scalar", _on_trace_scalars)
        wrap_result(_adapter, type(trainer), fetch, lambda each: Fetches(_adapter, each, None))
    _around(trainer, "train_step", _begin_step)
    _around(state, passes, lambda _, **given: given[tokens], _on_loss, [tokens])
    _around(_schedulers_of(trainer), "step", lambda _: True, _end_step)
    _around(getattr(state, "checkpointer", None), "_save", _begin_save, _end_save)
    _around(trainer.metrics_processor, "log_validation", _on_validation, needs=["loss"])
    if _is_new(validator := getattr(trainer, "validator", None), "validate"):
        _adapter.phase(type(validator), "validate", "eval")


def hook(module: Any) -> None:
    @guarded("torchtitan")
    def take_over(*arguments: Any, **options: Any) -> None:
        _adapter.ask(steps=True, loss=True, counts=True, pauses=True, data=True)
        _adapter.guarded(_before_training)(*arguments, **options)

    replace(module.Trainer, "train", take_over)
