"""Figures printed beside their targets."""

import statistics
from collections.abc import Sequence


def p50_p99(samples: Sequence[float]) -> tuple[float, float]:
    cuts = statistics.quantiles(samples, n=100)
    return cuts[49], cuts[98]


class Targets:
    def __init__(self) -> None:
        self.exit_status = 0

    def at_most(self, what: str, found: float, limit: float) -> None:
        self._show(what, found, f"<= {limit:<6g}", found <= limit)

    def at_least(self, what: str, found: float, limit: float) -> None:
        self._show(what, found, f">= {limit:<6g}", found >= limit)

    def _show(self, what: str, found: float, target: str, met: bool) -> None:
        self.exit_status |= not met
        print(f"{what:<58} {found:>9.4g}  target {target} {'met' if met else 'MISSED'}", flush=True)
