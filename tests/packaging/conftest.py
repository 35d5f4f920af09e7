import shutil
from pathlib import Path

import pytest
from shell import ROOT, commit_all, run

# The repository, tag and header directory that the build must ask for.
HEADER_LIBRARIES = [
    ("fmtlib/fmt", "9.1.0", "fmt"),
    ("nlohmann/json", "v3.11.2", "nlohmann"),
    ("mapbox/protozero", "v1.7.1", "protozero"),
    ("CLIUtils/CLI11", "v2.1.2", "CLI"),
]


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a git repository, with changes that are not committed yet."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    commit_all(copy)
    return copy


@pytest.fixture(scope="session")
def mirror(tmp_path_factory):
    """Stands in for GitHub: the system's header libraries, each as a tagged repository."""
    base = tmp_path_factory.mktemp("mirror")
    cache = (ROOT / "build/release/CMakeCache.txt").read_text()
    roots = [
        Path(line.partition("=")[2])
        for line in cache.splitlines()
        if line.startswith("STEPWATCH_") and "_INCLUDE_DIR:" in line
    ]
    roots += (ROOT / "build/release/_deps").glob("*-src/include")
    for name, tag, headers in HEADER_LIBRARIES:
        clone = base / f"{name}.git"
        source = next(root / headers for root in roots if (root / headers).is_dir())
        shutil.copytree(source, clone / "include" / headers)
        (clone / "CMakeLists.txt").write_text('message(FATAL_ERROR "only headers may be used")')
        commit_all(clone)
        run("git", "tag", tag, cwd=clone)
    return base
