"""What the trainers' callbacks share: a run that opens with training, and a batch's values."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._core import Phase
from .._run.run import Run

Count = Callable[[Any], Mapping[str, Any]]
_IGNORED_LABEL = -100


class TrainerCallback:
    """`run` is the open run, or None outside training."""

    def __init__(
        self, dir: str | os.PathLike[str], *, count: Count | None = None, **run_options: Any
    ) -> None:
        inspect.signature(Run).bind(dir, **run_options)
        if count is not None and not callable(count):
            raise TypeError(f"count must be a function from a batch to a dict, not {count!r}")
        self.run: Run | None = None
        self._dir = dir
        self._count = count
        self._options = run_options
        self._saved: Mapping[str, Any] | None = None
        self._shifts_labels = False
        self._phase: Phase | None = None
        self._phase_name: str | None = None
        self._undo: list[Callable[[], object]] = []

    def _open(self, step: int, models: list[torch.nn.Module], **defaults: Any) -> Run:
        """A saved state that is not of the trainer's step gives way to the journals."""
        self._close()
        saved = self._saved if self._saved and self._saved["step"] == step and step else None
        defaults["start_step"] = 0 if saved else step
        self.run = Run(self._dir, **defaults | self._options)
        if saved:
            self.run.load_state_dict(saved)
        self._shifts_labels = any(_is_causal(m) for model in models for m in model.modules())
        return self.run

    def _close(self, keep_state: bool = False, error: BaseException | None = None) -> None:
        """A checkpoint can be saved after training; after a failure other ranks may not answer."""
        if self.run is None:
            return
        self._switch(None)
        while self._undo:
            self._undo.pop()()
        run, self.run = self.run, None
        try:
            if keep_state:
                self._saved = run.state_dict()
        finally:
            run._end(error)

    def _switch(self, name: str | None) -> None:
        """Ends the open phase and begins the one named, unless they are the same."""
        if self.run is None or name == self._phase_name:
            return
        if self._phase:
            self._phase.end()
        self._phase = self.run.phase(name).begin() if name else None
        self._phase_name = name

    def _replace(self, owner: object, name: str, value: object) -> None:
        """Sets an attribute of one object until the run closes."""
        attributes = vars(owner)
        if name in attributes:
            old = attributes[name]
            self._undo.append(lambda: attributes.update({name: old}))
        else:
            self._undo.append(lambda: attributes.pop(name, None))
        attributes[name] = value

    def _counts(self, batch: Any) -> dict[str, Any]:
        counts = {"samples": _samples(batch)}
        if isinstance(batch, Mapping):
            counts |= _tokens(batch, self._shifts_labels)
        return counts | dict(self._count(batch)) if self._count else counts


def loss_of(output: Any, scale: int = 1) -> Any:
    """The loss in what a step returned: itself, its "loss", or its first item. Else None."""
    if isinstance(output, Mapping):
        output = output.get("loss")
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if isinstance(output, torch.Tensor) and output.numel() == 1 and output.is_floating_point():
        loss = output.detach()
        return loss if scale == 1 else loss.float() * scale
    return output * scale if isinstance(output, float) else None


def learning_rate(optimizer: Any) -> Any:
    groups = getattr(optimizer, "param_groups", None)
    rate = groups[0].get("lr") if groups else None
    # A scheduler changes a tensor in place.
    return rate.clone() if isinstance(rate, torch.Tensor) else rate


def _is_causal(module: Any) -> bool:
    """Whether it is a transformers model that predicts each label from the position before."""
    generates = callable(getattr(type(module), "can_generate", None)) and module.can_generate()
    return bool(generates) and not module.config.is_encoder_decoder


def _samples(batch: Any) -> int | None:
    if isinstance(batch, torch.Tensor):
        return batch.size(0) if batch.ndim else None
    parts = batch.values() if isinstance(batch, Mapping) else batch
    if not isinstance(batch, Mapping | tuple | list):
        return None
    return next((size for size in map(_samples, parts) if size is not None), None)


def _tokens(batch: Mapping[str, Any], shifts_labels: bool) -> dict[str, Any]:
    ids, mask = batch.get("input_ids"), batch.get("attention_mask")
    if not isinstance(ids, torch.Tensor) or ids.ndim < 2:
        return {}
    counts: dict[str, Any] = {"samples": ids.size(0), "padded_tokens": ids.numel()}
    counts["tokens"] = ids.numel()
    if isinstance(mask, torch.Tensor) and mask.shape == ids.shape:
        counts["tokens"] = (mask != 0).sum()
    labels = batch.get("shift_labels", batch.get("labels"))
    if isinstance(labels, torch.Tensor) and labels.ndim > 1 and not labels.is_floating_point():
        if shifts_labels and "shift_labels" not in batch:
            labels = labels[..., 1:]
        counts["loss_tokens"] = (labels != _IGNORED_LABEL).sum()
    elif any(name in batch for name in ("labels", "label", "start_positions")):
        counts["loss_tokens"] = ids.size(0)  # The loss is a mean over examples.
    return counts
