"""One callback that records a transformers `Trainer.train`."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import transformers

from ._trainers.callback import TrainerCallback, learning_rate, loss_of

__all__ = ["StepwatchCallback"]

# In trainer_state.json. As an ExportableState, the callback would be replaced by a new one.
_STATE_KEY = "stepwatch"
_ITEMS = "num_items_in_batch"


class _NotCopied:
    """A function on the model. A copied or pickled model gets `stand_in` in its place."""

    def __init__(self, function: Callable[..., Any], stand_in: Callable[..., Any]) -> None:
        self._function = function
        self._stand_in = stand_in

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self._stand_in,)


def _no_hook(*_: object) -> None:
    pass


def _default_loss(loss_type: str | None, /, *args: Any, **kwargs: Any) -> Any:
    """Looked up late, since the look-up warns for a model that has no use for it."""
    look_up = vars(transformers.PreTrainedModel)["loss_function"].fget
    return look_up(SimpleNamespace(loss_type=loss_type))(*args, **kwargs)


class StepwatchCallback(TrainerCallback, transformers.TrainerCallback):
    """`StepwatchCallback(dir, count=None, **run_options)`; see docs/trainers.md.

    The Trainer's hooks show neither batch nor loss, so these are taken from the model's forward
    pass. Nor do they say when a fetch, an evaluation or a save begins, so that is read from
    `control` as the one before ends.
    """

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._saved = state.stateful_callbacks.get(_STATE_KEY)
        self._awaits_forward = False
        self._lr = None
        self._open(
            state.global_step,
            [kwargs["model"]],
            rank=args.process_index,
            world_size=args.world_size,
            total_steps=state.max_steps or None,
        )
        self._watch(kwargs["model"])
        self._switch("eval" if args.eval_on_start else None)

    def _watch(self, model: torch.nn.Module) -> None:
        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def before(module: torch.nn.Module, _: object) -> None:
            if module is model and not module.training and not self._awaits_forward:
                self._switch("eval")

        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def after(module: torch.nn.Module, _: object, inputs: dict[str, Any], output: Any) -> None:
            if module is model and self._awaits_forward and torch.is_grad_enabled():
                self._awaits_forward = False
                self._add(inputs, output)

        self._undo.append(model.register_forward_pre_hook(_NotCopied(before, _no_hook)).remove)
        hook = model.register_forward_hook(_NotCopied(after, _no_hook), with_kwargs=True)
        self._undo.append(hook.remove)
        self._watch_loss_function(model)

    def _watch_loss_function(self, model: torch.nn.Module) -> None:
        """Many of the library's models accept the number of items and then ignore it. Those that
        divide by it pass it to their loss function. Any other model is taken at its word."""
        built_in = (m for m in model.modules() if isinstance(m, transformers.PreTrainedModel))
        inner: Any = next(built_in, None)
        is_outermost = inner is model or hasattr(model, "peft_config")
        known = is_outermost and type(inner).forward.__module__.startswith("transformers.")
        self._divides_by_items = not known
        if known:
            default = partial(_default_loss, getattr(inner, "loss_type", None))
            function = getattr(inner, "_loss_function", default)

            def watched(*args: Any, **kwargs: Any) -> Any:
                self._divides_by_items = kwargs.get(_ITEMS) is not None
                return function(*args, **kwargs)

            self._replace(inner, "_loss_function", _NotCopied(watched, function))

    def _add(self, inputs: dict[str, Any], output: Any) -> None:
        loss, items = loss_of(output), inputs.get(_ITEMS)
        values = {"loss": loss}
        if loss is not None and items is not None and self._divides_by_items:
            values = {"loss_sum": (loss.float() if torch.is_tensor(loss) else loss) * items}
        if self.run:
            self.run.add(**values | self._counts({k: v for k, v in inputs.items() if k != _ITEMS}))

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._switch("data")

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._switch(None)
        self._awaits_forward = True

    def on_substep_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._awaits_forward = True

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._lr = learning_rate(kwargs["optimizer"])

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._switch(None)
        self._awaits_forward = False
        if self.run:
            self.run.step(step=state.global_step, lr=self._lr)
        self._begin_next(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_next(args, state, control)

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.run and self._phase is None and not self._awaits_forward:
            self._begin_next(args, state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.run is None:
            return
        metrics = kwargs["metrics"]
        prefix = next((k.removesuffix("_runtime") for k in metrics if k.endswith("_runtime")), "")
        if (loss := metrics.get(f"{prefix}_loss")) is not None:
            self._switch("eval" if prefix == "eval" else f"eval/{prefix.removeprefix('eval_')}")
            if self._phase:
                self._phase.add(loss=loss)
        self._switch(None)
        if args.save_strategy == "best" and _is_best(args, state, metrics):
            self._begin_checkpoint(args, state)
        else:
            self._begin_next(args, state, control)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_next(args, state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._close()

    def _begin_next(self, args: Any, state: Any, control: Any) -> None:
        if control.should_evaluate:
            self._switch("eval")
        elif control.should_save:
            self._begin_checkpoint(args, state)
        else:
            # Logging waits for the device, and that is no wait for data.
            self._switch(None if control.should_log or control.should_training_stop else "data")

    def _begin_checkpoint(self, args: Any, state: Any) -> None:
        self._switch("checkpoint")
        if self.run and args.should_save:
            state.stateful_callbacks[_STATE_KEY] = self.run.state_dict()


def _is_best(args: Any, state: Any, metrics: dict[str, float]) -> bool:
    """The Trainer decides this only after the last hook before it saves."""
    value = metrics.get("eval_" + (args.metric_for_best_model or "").removeprefix("eval_"))
    if value is None or state.best_metric is None:
        return value is not None
    return bool(value > state.best_metric if args.greater_is_better else value < state.best_metric)
