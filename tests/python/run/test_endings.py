"""How an attempt ended."""

import json
import signal

import pytest
from helpers.command_line import command, report

import stepwatch


@pytest.mark.parametrize(
    ("ending", "status", "state", "error"),
    [
        ("with run: raise MemoryError('secret')", 1, "failed", "MemoryError"),
        ("raise MemoryError('secret')", 1, "failed", "MemoryError"),
        ("with run: raise KeyboardInterrupt", -signal.SIGINT, "interrupted", "KeyboardInterrupt"),
        ("with run: raise SystemExit(3)", 3, "failed", "SystemExit"),
        ("with run: raise SystemExit(0)", 0, "finished", None),
        ("try: 1 / 0\nfinally: run.close()", 1, "failed", "ZeroDivisionError"),
        ("try: next(iter([]))\nexcept StopIteration: run.close()", 0, "finished", None),
        (
            "class SIGTERMException(SystemExit): ...\nwith run: raise SIGTERMException",
            0,
            "interrupted",
            "SIGTERMException",
        ),
        ("run.close(); raise MemoryError", 1, "failed", "exit status 1"),
        ("try: 1 / 0\nexcept Exception: raise SystemExit(1)", 1, "failed", "exit status 1"),
        ("del run; raise SystemExit('secret')", 1, "failed", "exit status 1"),
        ("raise SystemExit(0)", 0, "finished", None),
        ("import os\nif os.fork() == 0: exit(1)\nos.wait()", 0, "finished", None),
    ],
)
def test_the_report_says_how_an_attempt_ended(script, tmp_path, ending, status, state, error):
    script(f"import stepwatch; run = stepwatch.Run('run'); run.step()\n{ending}", status=status)
    found = report(tmp_path / "run")
    assert (found["state"], found.get("error")) == (state, error)
    assert found["verdict"].startswith("The run failed after step 1") == (state == "failed")
    assert "secret" not in json.dumps(found)
    assert command("watch", tmp_path / "run").startswith(state)

    stepwatch.Run(tmp_path / "run", start_step=1, sinks=[]).close()
    assert report(tmp_path / "run")["state"] == "finished"


def test_an_exception_from_before_a_run_opened_is_not_its_own(tmp_path):
    try:
        raise MemoryError
    except MemoryError:
        stepwatch.Run(tmp_path, sinks=[]).close()
    assert report(tmp_path)["state"] == "finished"


def endings(*directories):
    return [(found["state"], found.get("error")) for found in map(stepwatch.report, directories)]


@pytest.mark.parametrize(
    ("bad", "body", "errors"),
    [
        ("b", "run = Run(name); work(name)", [None, "exit status 1"]),
        ("a", "run = Run(name); work(name)", ["exit status 1", None]),
        ("a", "with Run(name): work(name)", ["KeyError", None]),
        ("b", "Run(name).close(); work(name)", [None, "exit status 1"]),
    ],
)
def test_a_sweeps_status_goes_to_the_trial_that_failed(script, tmp_path, bad, body, errors):
    """As Hydra's does, it keeps a trial's exception, and goes on to the next trial."""
    source = f"""
        from stepwatch import Run

        def work(name):
            if name == {bad!r}:
                raise KeyError

        def trial(name):
            {body}

        for name in "ab":
            try:
                trial(name)
            except KeyError as error:
                kept = error
        exit(1)
    """
    script(source, status=1)
    assert [error for _, error in endings(tmp_path / "a", tmp_path / "b")] == errors


TRAINER = """
import multiprocessing, sys, threading, stepwatch
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

def finish(job):
    job.start()
    job.join()

def train(name):
    run = stepwatch.Run(name, sinks=[])
    run.step()
    if name == "bad":
        raise KeyError

def train_and_save(name):
    stepwatch.Run(name, sinks=[]).close()
    if name == "bad":
        raise KeyError

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    for name in ("bad", "good"):
"""


@pytest.mark.parametrize(
    ("method", "start", "error"),
    [
        *(
            (method, "finish(context.Process(target=train, args=[name]))", "exit status 1")
            for method in ("fork", "spawn", "forkserver")
        ),
        ("fork", "finish(threading.Thread(target=train, args=[name]))", "KeyError"),
        (
            "fork",
            "p = context.Pool(1); p.apply_async(train, [name]); p.close(); p.join()",
            "KeyError",
        ),
        ("spawn", "with ProcessPoolExecutor(1, context) as p: p.submit(train, name)", "KeyError"),
        (
            "fork",
            "with context.Pool(1) as p: p.apply_async(train_and_save, [name]).wait()",
            "KeyError",
        ),
        ("fork", "with ThreadPoolExecutor(1) as p: p.submit(train, name)", "KeyError"),
    ],
)
def test_a_child_a_thread_or_a_task_that_fails_is_not_finished(
    script, tmp_path, method, start, error
):
    script(TRAINER + " " * 8 + start, method)
    assert endings(tmp_path / "bad", tmp_path / "good") == [("failed", error), ("finished", None)]


def test_a_task_that_fails_before_it_opens_a_run_leaves_the_last_one_finished(script, tmp_path):
    start = "with context.Pool(1) as p: p.apply(train, ['good']); p.apply_async(int, 'x').wait()"
    script(TRAINER + " " * 8 + start, "fork")
    assert endings(tmp_path / "good") == [("finished", None)]


def test_a_run_that_another_thread_takes_over_can_still_finish(script, tmp_path):
    script("""
        import threading, stepwatch
        run = stepwatch.Run("run", sinks=[])
        thread = threading.Thread(target=lambda: (run.step(), 1 / 0))
        thread.start()
        thread.join()
        run.step()
    """)
    assert endings(tmp_path / "run") == [("finished", None)]
