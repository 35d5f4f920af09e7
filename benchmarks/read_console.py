"""Times `stepwatch.load` on console output of three kinds, at two sizes: best of 9."""

import sys
import tempfile
import time
from pathlib import Path

from _figures import Targets

import stepwatch

LINES = 100_000
STYLES = {
    "short pairs": "step:{step}/100000 train_loss:{loss:.4f} train_time:{ms}ms step_avg:93.10ms\n",
    "a date and long keys": (
        " [2025-03-01 {clock}] iteration {step:8}/  100000 | consumed samples: {ms:12} | elapsed "
        "time per iteration (ms): 93.1 | learning rate: 1.500E-05 | lm loss: {loss:.6E} |\n"
    ),
    "a progress bar": "\r 50%|█████     | {step}/100000 [00:35<05:16,  2.85it/s, loss={loss:.3f}]",
}


def best_load_s(path: Path, style: str, lines: int) -> float:
    with path.open("w", encoding="utf-8") as file:
        for step in range(1, lines + 1):
            clock = time.strftime("%H:%M:%S", time.gmtime(step // 10))
            file.write(style.format(step=step, loss=2 + 1 / step, ms=93 * step, clock=clock))
    times_s = []
    for _ in range(9):
        start = time.perf_counter()
        curves = stepwatch.load(path, on_warning=lambda _: None)
        times_s.append(time.perf_counter() - start)
        assert all(len(steps) == lines for steps, _ in curves.values())
    return min(times_s)


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.log")
        for name, style in STYLES.items():
            small_s, large_s = (best_load_s(path, style, lines) for lines in (LINES // 10, LINES))
            print(f"{name}: {1e6 * large_s / LINES:.2f} us a line")
            targets.at_most("  time over that of a tenth of the lines", large_s / small_s, 12)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
