"""The `stepwatch` command, which hands over to the C++ program inside this package."""

import os
import signal
import sys
from pathlib import Path

from ._core import masked
from ._storage import is_url
from ._warnings import print_warning

_PROGRAM = Path(__file__).parent / "bin" / "stepwatch"


def main() -> int:
    if sys.argv[1:2] == ["doctor"]:  # It needs torch or JAX.
        from ._doctor import run_doctor

        return run_doctor(sys.argv[2:])
    try:
        if sys.argv[1:2] == ["run"]:
            # Python ignores these, and the command would inherit that.
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
        elif any(map(is_url, sys.argv[1:])):
            from ._storage.command import run_on_copies

            return run_on_copies(_PROGRAM, sys.argv[1:])
        os.execv(_PROGRAM, [str(_PROGRAM), *sys.argv[1:]])
    except OSError as error:
        print_warning(
            f"cannot run {_PROGRAM}: {error.strerror}; "
            "reinstall the package, or in a checkout run `make build`"
        )
    return _run_unrecorded(sys.argv[2:]) if sys.argv[1:2] == ["run"] else 2


def _run_unrecorded(words: list[str]) -> int:
    """Becomes the command that follows the options of `stepwatch run`."""
    while words and words[0].startswith("-") and words[0] != "--":
        words = words[1 if "=" in words[0] else 2 :]
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        return 2
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print_warning(f"{masked(command[0])}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(main())
