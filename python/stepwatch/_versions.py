"""The oldest releases that stepwatch works with. `make test-oldest` runs against exactly these."""

import re
import sys

OLDEST = {"torch": "2.5.1", "jax": "0.4.38", "wandb": "0.19.10"}


def _numbers(version: str) -> list[int]:
    release = re.match(r"\d+(\.\d+)*", version)
    return [int(part) for part in release[0].split(".")] if release else []


def too_old(name: str) -> str | None:
    """A sentence that says so, if the user has imported an older release of this library."""
    version = str(getattr(sys.modules.get(name), "__version__", ""))
    if not [] < _numbers(version) < _numbers(OLDEST[name]):
        return None
    return f"{name} {version} is older than {OLDEST[name]}, the oldest that stepwatch supports"
