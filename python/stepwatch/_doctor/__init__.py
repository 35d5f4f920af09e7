"""`stepwatch doctor`: checks stepwatch's timing and cost on this machine's own device."""

import argparse
import importlib.util
import os
import subprocess
import sys
from typing import NoReturn

from .._warnings import print_warning

FRAMEWORKS = ("torch", "jax")
FINE, OFF, UNCHECKED = 0, 1, 2
# A check's process adds this to its status, since a crash in a framework may exit with 0 or 1 too.
STATUS_OFFSET = 100
# A check takes seconds. This only ends one whose device or driver hangs.
_LIMIT_S = 120


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print_warning(f"{message}; see stepwatch doctor --help")
        sys.exit(UNCHECKED)


def run_doctor(arguments: list[str]) -> int:
    parser = _Parser(
        prog="stepwatch doctor",
        description="Runs work of known length on this machine's device, and compares stepwatch's "
        "step times with blocking timers.",
        epilog="Exit status: 0 the timing is right, 1 it is off, 2 it could not be checked.",
    )
    parser.add_argument(
        "framework", nargs="?", choices=FRAMEWORKS, help="default: each that is installed"
    )
    chosen = parser.parse_args(arguments).framework
    wanted = [chosen] if chosen else FRAMEWORKS
    installed = [name for name in wanted if importlib.util.find_spec(name)]
    if not installed:
        print_warning(f"doctor needs {' or '.join(wanted)}, which {sys.executable} does not have")
        return UNCHECKED
    try:
        statuses = {_check_in_new_process(name) for name in installed}
    except KeyboardInterrupt:
        return 130
    return OFF if OFF in statuses else max(statuses)


def _check_in_new_process(framework: str) -> int:
    """Each framework has the device to itself, and a crash in it is reported."""
    # The device may be in use, and JAX would otherwise take most of its memory.
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
    # It finds the modules that this process does, and not a torch.py in the working directory.
    code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__}.check import main; main()"
    try:
        command = [sys.executable, "-c", code, framework]
        status = subprocess.run(command, env=environment, timeout=_LIMIT_S, check=False).returncode
    except subprocess.TimeoutExpired:
        print_warning(f"{framework} could not be checked: it did not finish in {_LIMIT_S} s")
        return UNCHECKED
    if status - STATUS_OFFSET not in (FINE, OFF, UNCHECKED):
        print_warning(f"{framework} could not be checked: its process ended with status {status}")
        return UNCHECKED
    return status - STATUS_OFFSET
