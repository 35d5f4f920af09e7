"""The upload after a process has failed, by a Python of its own.

A process's exit status is known only once its interpreter has ended, and a killed process uploads
nothing. So the core, or `stepwatch run`, starts this with the rank as its argument.
"""

import contextlib
import json
import os
import sys
import threading
from pathlib import Path

from .._warnings import print_warning
from .store import Store
from .upload import PIECE_BYTES, Uploader


def last_upload_program(url: str, spool: Path, timeout_s: float) -> str:
    """Its source. It reaches the store with the settings that this process has now."""
    import fsspec

    directory = "/"
    with contextlib.suppress(OSError):  # It may have been deleted.
        directory = os.getcwd()
    paths = [*map(str, sys.path), str(Path(__file__).parents[2])]
    settings = json.dumps(fsspec.config.conf, default=str, skipkeys=True)
    return (
        f"import os, sys; sys.path[:] = {paths!a}\n"
        f"os.environ.clear(); os.environ.update({dict(os.environ)!a})\n"
        f"if os.path.isdir({directory!a}): os.chdir({directory!a})\n"
        f"from {__name__} import upload_rest\n"
        f"upload_rest({url!a}, {str(spool)!a}, {float(timeout_s)}, {settings!a})\n"
    )


def upload_rest(url: str, spool: str, timeout_s: float, fsspec_settings: str) -> None:
    import fsspec

    fsspec.config.conf.update(json.loads(fsspec_settings))
    failure: str | None = "it took longer than timeout_s"

    def upload() -> None:
        nonlocal failure
        store = None
        try:
            store = Store(url)
            Uploader(store, Path(spool), int(sys.argv[1]), PIECE_BYTES).upload(bool, lambda: True)
            failure = None
        except Exception as error:
            failure = store.explain(error) if store else str(error)

    thread = threading.Thread(target=upload, daemon=True)
    thread.start()
    thread.join(timeout_s)
    if failure:
        print_warning(
            f"the store does not have the run's failure: {failure}; it is in {spool}, and is "
            "uploaded when this machine next opens the run"
        )
