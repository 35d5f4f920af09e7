"""Runs the commands that a user would type."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = re.search(r'version = "(.+)"', (ROOT / "include/stepwatch/version.hpp").read_text())[1]

# With this, CMake finds no header, as on a machine without the header libraries.
NO_SYSTEM_HEADERS = {
    "CMAKE_FIND_ROOT_PATH": "/nonexistent",
    "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
}


def attempt(*command, cwd=None, **variables):
    """Runs a command that cannot see the checkout's Python package."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment.update({name: str(value) for name, value in variables.items()})
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def commit_all(directory):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", "init", "--initial-branch=main", cwd=directory)
    run("git", "add", "--all", cwd=directory)
    run("git", *identity, "commit", "--no-gpg-sign", "--message=Snapshot", cwd=directory)


def header_libraries_used(build):
    """The directories of the third-party headers that a Ninja build's compiler opened."""
    opened = run("ninja", "-C", build, "-t", "deps")
    assert "stepwatch/run.hpp" in opened
    found = re.findall(r"^ +(.+/include/(?:fmt|nlohmann|protozero|CLI))/", opened, re.MULTILINE)
    return {(build / directory).resolve() for directory in found}
