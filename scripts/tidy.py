"""Runs clang-tidy over the project's own sources in a build directory.

    scripts/tidy.py BUILD_DIRECTORY JOBS

A unity build is checked a batch at a time, which parses the standard library far less often.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def is_ours(entry: dict[str, str]) -> bool:
    return "/_deps/" not in entry["output"] and "/nanobind" not in entry["output"]


def main() -> int:
    build, jobs = sys.argv[1], int(sys.argv[2])
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    files = sorted({entry["file"] for entry in entries if is_ours(entry)})

    def passes(file: str) -> bool:
        # The commands are GCC's, and its warnings are the ones that count.
        command = ["clang-tidy", "--quiet", "-p", build, "--extra-arg=-w", file]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout, result.stderr, sep="", end="", flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        clean = sum(pool.map(passes, files))
    print(f"clang-tidy: {clean} of {len(files)} translation units are clean")
    return 0 if files and clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
