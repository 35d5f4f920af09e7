"""Tells an exception of the script's signal handler from a fault of stepwatch's.

Python runs a handler between any two instructions, so also inside a hook.
"""

import contextlib
import itertools
import signal
from collections.abc import Iterator
from types import FrameType


def pass_on_if_the_scripts(error: BaseException) -> None:
    """Call it first wherever the training thread catches `Exception`."""
    if not isinstance(error, Exception) or _is_from_handler(error):
        raise error


@contextlib.contextmanager
def ignoring(*kinds: type[Exception]) -> Iterator[None]:
    """As `contextlib.suppress`, but an alarm handler's TimeoutError is not taken for an OSError."""
    try:
        yield
    except kinds as error:
        pass_on_if_the_scripts(error)


def _is_from_handler(error: BaseException) -> bool:
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    entry = error.__traceback__
    while entry:
        if entry.tb_frame.f_code in codes or _was_given_its_caller(entry.tb_frame):
            return True
        entry = entry.tb_next
    return False


def _was_given_its_caller(frame: FrameType) -> bool:
    """A handler gets a number and the interrupted frame. That finds one which has been replaced."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value[-2:]]
    return frame.f_back is not None and any(
        isinstance(number, int) and value is frame.f_back
        for number, value in itertools.pairwise(values)
    )
