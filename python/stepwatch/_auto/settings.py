"""The options of `stepwatch run`, as its command's processes get them."""

import os
from typing import Any


def setting(name: str) -> str:
    """An option of `stepwatch run`, or ""."""
    return os.environ.get(f"STEPWATCH_RUN_{name.upper()}", "")


def user_options() -> dict[str, Any]:
    return {}
