"""Megatron-LM's training loop, and Megatron Core's schedules in any other loop."""

import functools
import os
from typing import Any

import torch

from .. import history
from ..adapter import Adapter
from ..recording import guarded, recording, replace
from ..torch_hooks import front

_adapter = Adapter("megatron")
_loop = recording.loop
_training: Any = None  # Megatron-LM's module, once its loop is in use.


def _loss_in(losses: dict[str, Any]) -> dict[str, Any]:
    """Only a pipeline's last stage has losses."""
    name = "lm loss" if "lm loss" in losses else "loss"
    return {"loss": losses.get(name)} | {key: losses[key] for key in losses if key != name}


def _begin_step(*_: Any, **__: Any) -> dict[str, Any]:
    args = _training.get_args()
    samples = args.micro_batch_size * _training.get_num_microbatches()
    if recording.run is None:
        job_samples = _training.get_current_running_global_batch_size()
        recording.open(
            args.curr_iteration,
            total_steps=args.train_iters,
            model_parallel_size=args.world_size * samples // job_samples,
        )
        recording.tell("introduction", "the steps, the loss and the counts are Megatron-LM's own")
    # In these a sample is an image, or a bin that is filled with sequences and padding.
    has_samples = not getattr(args, "perform_rl_step", False)
    has_tokens = has_samples and not (args.vision_pretraining or getattr(args, "sft", False))
    return {
        "step": args.curr_iteration + 1,
        "samples": samples if has_samples else None,
        "tokens": samples * args.seq_length if has_tokens else None,
    }


def _end_step(values: dict[str, Any], result: tuple[Any, ...] | None) -> None:
    """The losses are already averaged over the micro-batches and the ranks."""
    if result:
        losses, _skipped, _should_checkpoint, should_exit = result[:4]
        if not should_exit:
            _loop.step(**_loss_in(losses), **values)


def _end_evaluation(_begun: bool, result: tuple[Any, ...] | None) -> None:
    if result and result[0]:
        _loop.add_to("eval", **_loss_in(result[0]))


def _folder(parent: str, iteration: int) -> str:
    return os.path.join(parent, f"iter_{iteration:07d}")


def _end_save(iteration: int, _result: None) -> None:
    if recording.run and (parent := _training.get_args().save):
        history.note_save(_folder(parent, iteration), recording.run.steps)


def _before_training(module: Any) -> None:
    args = module.get_args()
    recording.end_training()
    if args.iteration and args.load:
        history.note_load(_folder(args.load, args.iteration))
    _hook_loop(module)


@functools.cache
def _hook_loop(module: Any) -> None:
    _adapter.around(module, "train_step", _begin_step, _end_step)
    _adapter.around(module, "evaluate", lambda *_, **__: True, _end_evaluation)
    _adapter.phase(module, "evaluate", "eval")
    _adapter.around(module, "save_checkpoint", lambda iteration, *_, **__: iteration, _end_save)
    _adapter.phase(module, "save_checkpoint", "checkpoint")


def hook_training(module: Any) -> None:
    @guarded("Megatron-LM")
    def take_over(*_: Any, **__: Any) -> None:
        global _training
        _training = module
        _adapter.ask(steps=True, loss=True, counts=True, pauses=True)
        _adapter.guarded(_before_training)(module)

    replace(module, "train", take_over)


def _begin_loss(
    model: Any,
    output_tensor: Any,
    loss_func: Any,
    config: Any,
    vp_stage: Any,
    collect_non_loss_data: bool,
    num_microbatches: int,
    forward_data_store: list[Any],
    *_: Any,
    **__: Any,
) -> tuple[Any, ...] | None:
    if _training or recording.is_held or not torch.is_grad_enabled():
        return None
    if recording.run is None:
        stages, parts = config.pipeline_model_parallel_size, config.context_parallel_size
        size = config.tensor_model_parallel_size * stages * parts
        recording.options = {"model_parallel_size": size}
        # Such a rank's model gets only activations, or a part of each sequence.
        _adapter.ask(loss=True, counts=stages * parts > 1)
        front.open()
        recording.tell("introduction", "a step is an update; the loss is Megatron Core's")
    if loss_func is None or collect_non_loss_data:
        return None
    return config, num_microbatches, forward_data_store, len(forward_data_store)


def _end_loss(begun: tuple[Any, ...], result: tuple[Any, Any] | None) -> None:
    """The result is to be back-propagated, before any loss scaling."""
    config, micro_batches, reports, reports_before = begun
    if result is None or len(reports) == reports_before:  # Only the last stage reports.
        return
    loss, tokens = result[0].detach(), result[1]
    if loss.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    if config.calculate_per_token_loss:
        _loop.add(loss_sum=loss, loss_tokens=tokens)
    else:
        _loop.add(loss=loss * micro_batches)


def hook_schedules(module: Any) -> None:
    @functools.cache
    def hook_losses() -> None:
        needs = ["config", "vp_stage", "num_microbatches", "forward_data_store"]
        _adapter.around(module, "forward_step_calc_loss", _begin_loss, _end_loss, needs)

    @guarded("Megatron Core")
    def take_over(*_: Any, **__: Any) -> None:
        if not (_training or recording.is_held or recording.run):
            hook_losses()
            _adapter.ask(loss=True, counts=not _adapter.follows)

    replace(module, "forward_step", take_over)
