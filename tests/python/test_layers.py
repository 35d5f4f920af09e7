"""Each directory of the C++ source includes only those that docs/architecture.md allows it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BASE = {"metrics", "support", "formats"}
MAY_USE = {
    "include/stepwatch": set(),
    "src/metrics": {"metrics"},
    "src/support": {"support"},
    "src/formats": BASE,
    "src/exchange": BASE | {"exchange"},
    "src/sinks": BASE | {"sinks"},
    "src/record": BASE | {"exchange", "sinks", "record"},
    "src/analysis": BASE | {"analysis"},
    "src/render": BASE | {"analysis", "render"},
    "src/cli": BASE | {"analysis", "render", "cli"},
}


@pytest.mark.parametrize(
    "layer", ["include/stepwatch", *(f"src/{d.name}" for d in sorted((ROOT / "src").iterdir()))]
)
def test_no_include_points_the_wrong_way(layer):
    wrong = [
        f"{path.name} includes {used}"
        for path in (ROOT / layer).rglob("*.?pp")
        for used in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)
        if used not in MAY_USE[layer] | {"stepwatch"}
    ]
    assert wrong == []
