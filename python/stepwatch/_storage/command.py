"""Runs the C++ program on local copies of its URL arguments."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from .._warnings import print_warning
from . import is_url
from .download import Copy, temporary_copy

_WATCH_PERIOD_S = 5


def run_on_copies(program: Path, arguments: list[str]) -> int:
    with contextlib.ExitStack() as stack:
        copies: dict[str, Copy] = {}
        try:
            for before, word in zip(["", *arguments], arguments, strict=False):
                if is_url(word) and before == "--html":
                    raise ValueError("--html takes a local file, not a URL")
                if is_url(word) and word not in copies:
                    copies[word] = stack.enter_context(temporary_copy(word))
        except (OSError, ImportError, ValueError) as error:
            print_warning(str(error))
            return 2
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        words = [str(copies[word].path) if word in copies else word for word in arguments]
        # Or it would take the time between two uploads for the run's death.
        environment = os.environ | {"STEPWATCH_READS_A_COPY": "1"}
        child = stack.enter_context(subprocess.Popen([program, *words], env=environment))
        # The program decides when to stop, and the copies are removed after it has.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: child.send_signal(received))
        if arguments[0] == "watch":
            _follow(child, list(copies.values()))
        status = child.wait()
        return status if status >= 0 else 128 - status


def _follow(child: "subprocess.Popen[bytes]", copies: list[Copy]) -> None:
    failing = False
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_WATCH_PERIOD_S)
            return
        try:
            for copy in copies:
                copy.refresh()
            failing = False
        except OSError as error:
            if not failing:
                print_warning(f"{error}; trying again")
            failing = True
