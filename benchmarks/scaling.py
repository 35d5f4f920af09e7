"""What ten times as large a config, as many phases or as many sparse keys cost, in CPU time."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from _figures import Targets

import stepwatch

PROGRAM = Path(stepwatch.__file__).parent / "bin" / "stepwatch"
# By what is done, a function that does it.
Tasks = dict[str, Callable[[], object]]


def cpu_s(task: Callable[[], object]) -> float:
    def used_s() -> float:
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(sum(resource.getrusage(who)[:2]) for who in whose)

    before_s = used_s()
    task()
    return used_s() - before_s


def command(*words: str | Path) -> Callable[[], object]:
    return lambda: subprocess.run([PROGRAM, *words], stdout=subprocess.DEVNULL, check=True)


def recording(
    directory: Path, train: Callable[[stepwatch.Run, Callable[[float], None]], None], **options
) -> Callable[[], None]:
    """Records the run once, and returns what records it anew elsewhere."""

    def record(place: Path) -> None:
        clock = stepwatch._core.ScriptedClock()
        with stepwatch.Run(place, sinks=["jsonl"], _clock=clock, **options) as run:
            train(run, clock.advance)

    record(directory)
    return lambda: record(Path(tempfile.mkdtemp(dir=directory.parent)))


def with_config(directory: Path, keys: int) -> Tasks:
    config = {f"{number:x}": 0 for number in range(keys)}
    return {
        "record": recording(directory, lambda run, _: run.step(loss=1.0), config=config),
        "ls": command("ls", directory),
        "the page": command("report", directory, "--html", directory / "page.html"),
    }


def with_phases(directory: Path, phases: int, pause: bool) -> Tasks:
    def train(run: stepwatch.Run, advance: Callable[[float], None]) -> None:
        for _ in range(200):
            for number in range(phases):
                with run.phase(f"layer_{number}", pause=pause):
                    advance(0.001)
            run.step(loss=1.0)
            run.flush()

    return {
        "record": recording(directory, train),
        "load": lambda: stepwatch.load(directory),
        "the page": command("report", directory, "--html", directory / "page.html"),
    }


def with_sparse_keys(directory: Path, keys: int) -> Tasks:
    def train(run: stepwatch.Run, _: object) -> None:
        for number in range(40 * keys):
            run.log({f"prompt_{number % keys}": 1.0}, step=number)
            if number % 10_000 == 0:
                run.flush()

    def refuse() -> None:
        usual = resource.getrlimit(resource.RLIMIT_AS)
        size_pages = int(Path("/proc/self/statm").read_text().split()[0])
        room_bytes = size_pages * resource.getpagesize() + (500 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room_bytes, usual[1]))
        try:
            stepwatch.table(directory)
        except MemoryError:
            return
        finally:
            resource.setrlimit(resource.RLIMIT_AS, usual)
        raise RuntimeError("the table was not refused")

    recording(directory, train)
    return {"refuse a table": refuse, "one key": lambda: stepwatch.table(directory, ["prompt_1"])}


CASES: dict[str, tuple[Callable[[Path, int], Tasks], int]] = {
    "config keys": (with_config, 8_000),
    "phases in a step": (lambda directory, count: with_phases(directory, count, False), 100),
    "pauses in a step": (lambda directory, count: with_phases(directory, count, True), 100),
    "sparse keys": (with_sparse_keys, 1_600),
}


def main() -> int:
    targets = Targets()
    for name, (prepare, size) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            small, large = (prepare(Path(scratch, str(each)), each) for each in (size, 10 * size))
            for task in small:
                turns = [(cpu_s(small[task]), cpu_s(large[task])) for _ in range(3)]
                small_s, large_s = map(min, zip(*turns, strict=True))
                what = f"{10 * size:,} {name}, {task}: {large_s:.3f} s; ratio"
                targets.at_most(what, large_s / small_s, 12)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
