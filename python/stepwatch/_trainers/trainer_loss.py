"""The loss of each of a transformers Trainer's micro-batches, from what it back-propagates."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from .counts import BatchCounter
from .loss_source import ITEMS, OwnLoss, model_divides
from .scaling import Scaling, watch_packing


class UnknownLoss(Exception):
    pass


@dataclasses.dataclass
class MicroBatch:
    """What is seen of one call of `training_step`."""

    inputs: Any = None
    items: Any = None  # How many labels the whole step has, if the Trainer has counted them.
    forwards: list[Mapping[str, Any]] = dataclasses.field(default_factory=list)
    computed: Any = None  # What `compute_loss` returned.
    backwards: int = 0
    loss: Any = None
    is_over_labels: bool = False  # The loss is known to be a mean over them.


class TrainerLoss:
    def __init__(self, trainer: Any, counter: BatchCounter) -> None:
        watch_packing()
        self._trainer = trainer
        self._counter = counter
        self._divides_by_items: bool | None = None  # Found out once, since it may need a read.
        self._own = OwnLoss(trainer)
        # TRL says so in one of these ways, depending on the release of transformers.
        self._claims_a_share = bool(getattr(trainer, "loss_is_scaled_for_ga", None)) or isinstance(
            trainer.compute_loss_func, str
        )

    def take(self, loss: torch.Tensor, batch: MicroBatch) -> None:
        """Sets the micro-batch's own mean loss, or raises UnknownLoss.

        Call it before `backward`, which frees the graph.
        """
        trainer, args = self._trainer, self._trainer.args
        layout = getattr(trainer.accelerator, "parallelism_config", None)
        if max(getattr(layout, f"{kind}_size", None) or 1 for kind in ("cp", "sp")) > 1:
            raise UnknownLoss("each rank has only a part of a sequence")
        if args.n_gpu > 1 and batch.items is not None:
            raise UnknownLoss("DataParallel has split the batch")
        scaling, value = Scaling(loss), loss.detach().float()
        most = args.gradient_accumulation_steps
        parts = getattr(trainer, "current_gradient_accumulation_steps", None) or most
        # Any other division by that number is a coincidence, as with a batch of that size.
        may_be_divided = loss is not batch.computed or self._own.mentions_accumulation
        divided_by = scaling.undo(True, (parts, most), batch.items) if may_be_divided else 1
        value = value * divided_by

        divides_by_items = False
        if batch.items is not None:
            # Gradients are averaged over the ranks, so a share of all their items is scaled up.
            averaged = args.average_tokens_across_devices and args.world_size > 1
            ranks = trainer.accelerator.num_processes
            shares = (ranks // (getattr(layout, "tp_size", None) or 1), ranks)
            value = value / (scaling.undo(False, shares, batch.items) if averaged else 1)
            is_whole = parts == 1 and not averaged
            if self._divides_by_items is None:
                divides_by_items = self._find_out(scaling, batch, divided_by > 1 or is_whole)
                # In a step of one micro-batch, its own mean looks the same.
                if not is_whole or args.world_size * most == 1:
                    self._divides_by_items = divides_by_items
            else:
                divides_by_items = self._divides_by_items
        if divides_by_items:
            value = value * batch.items / self._counter.labelled(batch.inputs)
        elif self._claims_a_share and divided_by == 1:
            value = value * parts
        batch.loss, batch.is_over_labels = value, divides_by_items or not self._own.exists

    def _find_out(self, scaling: Scaling, batch: MicroBatch, may_take_for_mean: bool) -> bool:
        if self._own.uses_items or scaling.divides_by(batch.items):
            return True
        if not scaling.is_hidden:
            return False
        told = None
        if not self._own.exists:
            was_given = any(ITEMS in given for given in batch.forwards)
            told = was_given and model_divides(self._trainer.model)
        if told is None and not may_take_for_mean:
            raise UnknownLoss(
                "it comes from a compiled model or a fused kernel of your own, so nothing shows "
                f"whether it has been divided by {ITEMS}"
            )
        return bool(told)
