"""What a Trainer's loss was multiplied and divided by on its way to `backward`.

A loss is either a mean over its micro-batch, perhaps divided by their number, or a sum divided by
the items of the whole step. The Trainer only guesses which, from the model's signature.
"""

import functools
from typing import Any

import torch

from .._core import hook, note_packed_tensors, read_loss_graph


class Scaling:
    def __init__(self, loss: torch.Tensor) -> None:
        self._operations, self.is_hidden = read_loss_graph(loss)

    def undo(self, divides: bool, numbers: tuple[int, ...], items: Any) -> int:
        """Which of the numbers one of the last divisions, or products, used; else 1. That
        operation is then no longer taken for a division by the items."""
        for place, (operand, is_division, is_outermost) in enumerate(self._operations):
            if not is_outermost or not getattr(operand, "is_cpu", True):
                break
            is_one_of_them = is_division == divides and float(operand) in set(numbers) - {1}
            if is_one_of_them and not _same_memory(operand, items):
                del self._operations[place]
                return int(operand)
        return 1

    def divides_by(self, items: Any) -> bool:
        """It waits for the device only if the divisor is some other tensor there."""
        divisors = [operand for operand, is_division, _ in self._operations if is_division]
        if any(_same_memory(divisor, items) for divisor in divisors):
            return True
        return any(float(divisor) == float(items) for divisor in divisors)


@functools.cache
def watch_packing() -> None:
    """The saved tensors of an older torch do not say whether a hook has packed them."""
    autograd: Any = torch._C._autograd
    if not hasattr(autograd.SavedTensor, "unpack_hook"):
        push = autograd._push_saved_tensors_default_hooks
        autograd._push_saved_tensors_default_hooks = hook(push, note_packed_tensors)


def _same_memory(one: Any, other: Any) -> bool:
    both = isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor)
    return both and one.data_ptr() == other.data_ptr()
