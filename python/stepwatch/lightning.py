"""One callback that records a Lightning `Trainer.fit`."""

import math
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ._core import Phase
from ._trainers.callback import TrainerCallback, learning_rate, loss_of

# A trainer accepts only the callbacks of its own package.
if TYPE_CHECKING or (
    "lightning" in sys.modules
    or ("pytorch_lightning" not in sys.modules and find_spec("lightning"))
):
    from lightning.pytorch import Callback
else:
    from pytorch_lightning import Callback

__all__ = ["StepwatchCallback"]

# No hook surrounds a fetch or a checkpoint, but the profiler is told of both.
_PHASE_OF_ACTION = {
    "[_TrainingEpochLoop].train_dataloader_next": "data",
    "save_checkpoint": "checkpoint",
}


class StepwatchCallback(TrainerCallback, Callback):
    """`StepwatchCallback(dir, count=None, **run_options)`; see docs/trainers.md."""

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        total = trainer.estimated_stepping_batches if pl_module.automatic_optimization else 0
        self._open(
            trainer.global_step,
            [pl_module],
            rank=trainer.global_rank,
            world_size=trainer.world_size,
            total_steps=int(total) if 0 < total < math.inf else None,
        )
        self._watch(trainer.profiler)

    def _watch(self, profiler: Any) -> None:
        start: Callable[[str], None] = profiler.start
        stop: Callable[[str], None] = profiler.stop
        phases: dict[str, Phase] = {}

        def on_start(action_name: str) -> None:
            start(action_name)
            if self.run and (name := _PHASE_OF_ACTION.get(action_name)):
                phases[action_name] = self.run.phase(name).begin()

        def on_stop(action_name: str) -> None:
            if phase := phases.pop(action_name, None):
                phase.end()
            stop(action_name)

        self._replace(profiler, "start", on_start)
        self._replace(profiler, "stop", on_stop)

    def on_train_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        self._lr = learning_rate(next(iter(trainer.optimizers), None))
        self._step_before = trainer.global_step

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self.run is None or batch is None:
            return
        # Lightning has divided the loss by this, even where an epoch ends in a shorter step.
        scale = trainer.accumulate_grad_batches if pl_module.automatic_optimization else 1
        values = {"loss": loss_of(outputs, scale)} | self._counts(batch)
        if trainer.global_step > self._step_before:
            self.run.step(**{"lr": self._lr} | values, step=trainer.global_step)
        else:
            self.run.add(**values)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._switch("eval/0" if len(trainer.num_val_batches) > 1 else "eval")

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx > 0:
            self._switch(f"eval/{dataloader_idx}")

    def on_validation_batch_end(
        self,
        trainer: Any,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._phase:
            self._phase.add(**{"loss": loss_of(outputs)} | self._counts(batch))

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._switch(None)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        self._close(keep_state=True)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._close(error=exception)

    def state_dict(self) -> dict[str, Any]:
        return self.run.state_dict() if self.run else dict(self._saved or {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved = state_dict
