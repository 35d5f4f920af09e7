"""Each way for a separate C++ project to use stepwatch."""

import shutil

from shell import ROOT, VERSION, header_libraries_used, run


def build_consumer(build, *options):
    run("cmake", "-G", "Ninja", "-S", ROOT / "tests/packaging/consumer", "-B", build, *options)
    run("cmake", "--build", build)
    return build / "consumer"


def test_an_installed_package_can_be_moved_and_needs_no_other_library(tmp_path):
    run("cmake", "--install", ROOT / "build/release", "--prefix", tmp_path / "staged")
    prefix = shutil.move(tmp_path / "staged", tmp_path / "prefix")
    consumer = build_consumer(tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")

    assert run(consumer, tmp_path / "run") == "2.5\n"
    assert run(prefix / "bin/stepwatch", "--version") == f"stepwatch {VERSION}\n"
    assert header_libraries_used(tmp_path / "build") == set()
    assert "fmt" not in run("readelf", "--dynamic", consumer)
    for file in prefix.rglob("*.cmake"):
        assert str(ROOT) not in file.read_text()
        assert "stepwatch_dependencies" not in file.read_text()


def test_fetch_content_builds_the_library_and_nothing_else(repository, tmp_path):
    build = tmp_path / "build"
    consumer = build_consumer(build, f"-DSTEPWATCH_URL={repository.as_uri()}")

    assert run(consumer, tmp_path / "run") == "2.5\n"
    assert [archive.name for archive in build.rglob("*.a")] == ["libstepwatch.a"]
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
