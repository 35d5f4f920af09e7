"""Programs drawn from many idioms do the same under `stepwatch run` as without it."""

import ast
import os
import random
import subprocess
from pathlib import Path

import pytest
from helpers.command_line import PROGRAM
from helpers.marks import slow

import stepwatch

SCRIPT = Path(__file__).with_name("scripts") / "idioms.py"
SEED = int(os.environ.get("STEPWATCH_TEST_SEED", "1"))
# TorchScript optimises a graph between calls, so it would recompute another one.
UNSUPPORTED = {("scripted", "checkpointed")}


def programs(count):
    """Each idiom of a kind comes once before any comes again."""
    classes = [n for n in ast.parse(SCRIPT.read_text()).body if isinstance(n, ast.ClassDef)]
    idioms = {
        kind.name: [each.name for each in kind.body if hasattr(each, "name")] for kind in classes
    }
    draw = random.Random(SEED)
    columns = []
    for kind in ("Models", "Loaders", "Passes", "Updates", *["Asides"] * 3, "Endings"):
        rounds = [draw.sample(idioms[kind], len(idioms[kind])) for _ in range(count)]
        columns.append([name for names in rounds for name in names][:count])
    return [
        names for names in zip(*columns, strict=True) if (names[0], names[2]) not in UNSUPPORTED
    ]


def messages(errors):
    """Without a traceback's frames: `Module.__call__` reaches a hook from another of its lines."""
    return [line for line in errors.splitlines() if not line.startswith(("stepwatch: ", " "))]


PROGRAMS = programs(24)


@pytest.mark.parametrize("idioms", [*PROGRAMS[:12], *map(slow, PROGRAMS[12:])], ids="-".join)
def test_weights_random_state_output_and_status_are_a_plain_runs(tmp_path, torch_python, idioms):
    plain, hooked = (
        subprocess.run(
            [*launcher, torch_python, SCRIPT, *idioms],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=240,
        )
        for launcher in ([], [PROGRAM, "run", "--dir", "run", "--"])
    )
    assert '"weights"' in plain.stdout, plain.stderr
    assert (hooked.returncode, hooked.stdout) == (plain.returncode, plain.stdout), hooked.stderr
    assert messages(hooked.stderr) == messages(plain.stderr)
    assert "stepwatch: recording" not in hooked.stderr
    assert stepwatch.report(tmp_path / "run")["steps"] == 8
