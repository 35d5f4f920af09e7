"""No secret reaches a file, a sink or a page."""

import json
from pathlib import Path

from helpers.command_line import command

import stepwatch

FIXTURES = Path(__file__).parents[2] / "fixtures"


def files_with(word, directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return [path.name for path in files if word.encode() in path.read_bytes()]


def test_neither_the_command_line_nor_the_config_leaks(script, tmp_path):
    source = """
        import argparse, stepwatch

        class Hub:
            def __init__(self, token):
                self.token = token
            def __str__(self):
                return f"Hub(token={self.token!r})"

        class Own(stepwatch.Sink):
            def open(self, info):
                print(dict(info.config))
            def write(self, record):
                pass

        parser = argparse.ArgumentParser()
        for name in ("--hf-token", "--apiKey", "--db", "--notify", "--pad-token", "--max-tokens"):
            parser.add_argument(name)
        config = parser.parse_args()
        config.hub = Hub(config.hf_token)
        with stepwatch.Run("run", config=config, sinks=["jsonl", "tensorboard", Own()]) as run:
            run.step(loss=1.0)
    """
    words = ["--hf-token", "hush", "--apiKey=hush", "--db", "db://h;user=u;password=hush"]
    words += ["--notify", "https://hooks.example.org/hush", "--pad-token=PAD", "--max-tokens", "9"]
    done = script(source, *words)
    found = json.loads(command("report", tmp_path / "run", "--json", "--html", tmp_path / "page"))
    assert files_with("hush", tmp_path) == []
    assert found["config"] == {
        "hf_token": "***",
        "apiKey": "***",
        "db": "db://h;user=u;password=***",
        "notify": "https://hooks.example.org/***",
        "pad_token": "PAD",
        "max_tokens": "9",
        "hub": "Hub(token='***')",
    }
    assert done.stdout == f"{found['config']}\n"
    assert found["command"][-3:] == words[-3:]


def test_a_run_that_was_stored_with_secrets_is_shown_without(tmp_path):
    stored = FIXTURES / "v2_killed"
    assert files_with("not-a-real", stored) == ["rank_0.attempt_0.journal"]
    views = [
        command("report", stored, "--json", "--html", tmp_path / "report.html"),
        command("ls", stored, FIXTURES / "v2/run", "--json", "--html", tmp_path / "ls.html"),
        command("compare", FIXTURES / "v2/run", stored, "--json"),
        stepwatch.report(stored)._repr_html_(),
    ]
    assert [("hf_token" in view, "not-a-real" in view) for view in views] == [(True, False)] * 4
    assert files_with("not-a-real", tmp_path) == []


def test_urls_that_are_shown_alike_keep_their_runs_apart(tmp_path):
    urls = [f"file://{tmp_path}/token={kind}/run" for kind in ("bpe", "char")]
    for url in urls:
        with stepwatch.Run(url, spool_dir=tmp_path / "spool", sinks=[]) as run:
            run.step()
    assert [stepwatch.report(url)["attempts"] for url in urls] == [1, 1]
