"""Where a training goes on from."""

from typing import Any

from .settings import setting


def note_save(path: Any, step: int) -> None:
    pass


def note_load(path: Any) -> None:
    pass


def note_optimizer_load() -> None:
    pass


def start(own_count: int | None) -> tuple[dict[str, Any], int]:
    return {"start_step": (own_count or 0) if setting("resumes") else 0}, 0
