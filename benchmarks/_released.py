"""Runs a benchmark's functions on this code and on the last release, each in a process of its own.

`make bench` builds the release. The two take turns, so the machine's drift falls on both alike.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PACKAGES = {"released": ROOT / "build/released/python", "now": ROOT / "python"}
_FLAG = "--serve"


def is_server() -> bool:
    return sys.argv[1:] == [_FLAG]


def serve(functions: Mapping[str, Callable[..., object]]) -> None:
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(functions[name](*arguments)), flush=True)


class Versions:
    """Starts the main script once for each version. There, it must call `serve`."""

    def __init__(self, python: str | Path = sys.executable, **environment: str) -> None:
        self._servers = {
            version: subprocess.Popen(
                [python, sys.argv[0], _FLAG],
                env=os.environ | environment | {"PYTHONPATH": str(package)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for version, package in PACKAGES.items()
        }

    def call(self, version: str, name: str, *arguments: object) -> Any:
        server = self._servers[version]
        print(json.dumps([name, arguments]), file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    def gather(self, rounds: int, name: str, *arguments: object) -> dict[str, list[Any]]:
        """By version, the lists that the function returns, joined. A first round warms up."""
        found: dict[str, list[Any]] = {version: [] for version in PACKAGES}
        for round_ in range(rounds + 1):
            for version in sorted(PACKAGES, reverse=round_ % 2 == 1):
                result = self.call(version, name, *arguments)
                found[version] += result if round_ else []
        return found

    def __enter__(self) -> "Versions":
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers.values():
            server.communicate()
