"""lingua, and BLT, which grew from it.

Their train.py runs as `__main__` and is meant to be edited, so only the modules that it imports
have hooks. The generic hooks see its steps and its loss, which are a plain loop's.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from ..adapter import Adapter
from ..recording import recording
from ..torch_hooks import front
from .fetches import Fetches, wrap_result

_adapter = Adapter("lingua")
_loop = recording.loop
_state: Any = None  # The script's TrainState, once it is about to train.
_split_step: int | None = None  # The steps done at a preemption that came in the middle of one.
_process = 0  # BLT's producer may be a fork of this one, and uses the same iterators.
_is_evaluating = False
_has_own_evaluations = False


def _begin_load(
    _manager: Any,
    model: Any,
    optimizer: Any,
    train_state: Any,
    device_mesh: Any,
    *_: Any,
    **__: Any,
) -> tuple[Any, Any]:
    return train_state, device_mesh


def _end_load(begun: tuple[Any, Any], _result: None) -> None:
    """The script calls this once before it trains, whether or not there is a checkpoint."""
    global _state, _process, _split_step
    (_state, mesh), _process = begun, os.getpid()
    _split_step = _state.step if _state.acc_step else None
    recording.end_training()
    size = mesh["tp"].size() if "tp" in mesh.mesh_dim_names else 1
    recording.options |= {"own_count": _state.step, "model_parallel_size": size}


def _on_logger(_logger: Any, outdir: Any, args: Any = None, *_: Any, **__: Any) -> None:
    if args is not None:
        last = min(args.steps, getattr(args, "max_steps", None) or args.steps)
        recording.options["total_steps"] = last


def _ask() -> None:
    # After such a preemption, a step has fewer micro-batches than each loss was divided by.
    is_split = _state.step == _split_step
    _adapter.ask(counts=True, data=True, loss=is_split, pauses=_has_own_evaluations)


def _counted(count: Callable[[Any], dict[str, int]], batches: Iterator[Any]) -> Fetches:
    def on_batch(batch: Any) -> None:
        if _process != os.getpid() or _is_evaluating:
            return
        _ask()
        if recording.run is None:
            front.open()
            recording.tell("introduction", f"the steps and counts are {_adapter.library}'s own")
        if _loop.is_here():
            _loop.add(**count(batch))

    return Fetches(_adapter, batches, on_batch)


def _count_tokens(item: tuple[Any, Any]) -> dict[str, int]:
    samples, length, _views = item[0].shape
    return {"samples": samples, "tokens": samples * length}


def _count_bytes(batch: Any) -> dict[str, int]:
    tokens = batch.y.size if batch.mask is None else int(batch.mask.sum())
    return {"samples": len(batch.y), "tokens": tokens, "padded_tokens": batch.y.size}


def _begin_evaluation(*_: Any, **__: Any) -> bool | None:
    global _is_evaluating, _has_own_evaluations
    if _state is None:
        return None
    _is_evaluating = _has_own_evaluations = True
    _ask()
    _loop.switch_to("eval")
    return True


def _end_evaluation(_begun: bool, _result: None) -> None:
    global _is_evaluating
    _is_evaluating = False
    _loop.switch_to("")


def _on_sources(_begun: bool, by_source: dict[str, Any] | None) -> None:
    for metrics in (by_source or {}).values():
        _loop.add_to("eval", loss=-metrics["nll_per_token"])  # It is a log-likelihood.


def _on_source(_begun: bool, metrics: dict[str, Any] | None) -> None:
    if metrics:
        count = metrics["n_bytes_gpu"]
        _loop.add_to("eval", loss_sum=metrics["loss_sum_gpu"], tokens=count, bytes=count)


def hook_checkpoint(module: Any) -> None:
    _adapter.library = module.__name__.partition(".")[0]
    manager = module.CheckpointManager
    _adapter.around(manager, "load", _begin_load, _end_load, ["train_state", "device_mesh"])
    _adapter.phase(manager, "save", "checkpoint")


def hook_metrics(module: Any) -> None:
    _adapter.around(module.MetricLogger, "__init__", _on_logger, needs=["outdir", "args"])


def hook_data(module: Any) -> None:
    @contextlib.contextmanager
    def timed(loader: Any) -> Iterator[Fetches]:
        with loader as batches:
            yield _counted(_count_tokens, batches)

    wrap_result(_adapter, module, "build_dataloader_from_args", timed)


def hook_iterator(module: Any) -> None:
    kind = getattr(module, "MultiprocessIterator", None) or module.PackingIterator
    wrap_result(_adapter, kind, "create_iter", lambda each: _counted(_count_bytes, each))


def hook_evaluation(module: Any) -> None:
    if not hasattr(module, "launch_eval"):  # Another project may have a module of this name.
        return
    _adapter.around(module, "launch_eval", _begin_evaluation, _end_evaluation)
    for name, after in (("eval_on_val", _on_sources), ("eval_ppl_on_path", _on_source)):
        if hasattr(module, name):
            _adapter.around(module, name, lambda *_, **__: True, after)
