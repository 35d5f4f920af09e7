"""Exit, signals, forks, crashes and full disks, each in a process of its own."""

import json
import signal
import subprocess
import sys

import pytest
from helpers.exits import exit_with_work_in_flight

import stepwatch


def steps_in_jsonl(run_dir):
    lines = (run_dir / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["step"] for line in lines]


@pytest.mark.parametrize(
    "ending",
    [
        "train()",
        "train(); raise SystemExit",
        "train(); del run",
        "threading.Thread(target=lambda: (time.sleep(0.2), train())).start()",
    ],
)
def test_a_script_that_never_closes_its_run_loses_nothing(script, tmp_path, ending):
    done = script(f"""
        import threading, time, stepwatch
        run = stepwatch.Run("run", log_every=7, sinks=["jsonl", lambda r: print(r["step"])])
        def train():
            for _ in range(500):
                run.step(loss=1.0)
        {ending}
    """)
    assert done.stdout.split()[-1] == "500"
    assert steps_in_jsonl(tmp_path / "run")[-1] == 500
    assert sum(stepwatch.load(tmp_path / "run")["steps"][1]) == 500
    assert done.stderr == ""


@pytest.mark.parametrize(("engine", "times"), [("futures", 30), ("jax", 6)])
def test_the_interpreter_exits_cleanly_with_work_in_flight(tmp_path, engine, times):
    assert exit_with_work_in_flight(engine, times, tmp_path) == []


def test_ctrl_c_ends_a_waiting_call(script):
    script("""
        import os, signal, threading, stepwatch
        from concurrent.futures import Future
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        run = stepwatch.Run("run", timeout_s=10_000)
        run.step(loss=Future())
        for call in (run.flush, run.close):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                continue
            raise SystemExit("the call was not interrupted")
    """)


def test_a_forked_child_is_inert(script, tmp_path):
    script("""
        import gc, os, sys, stepwatch
        run = stepwatch.Run("run", log_every=1)
        run.step(loss=1.0)
        if os.fork() == 0:
            for _ in run.data([1, 2]):
                with run.phase("eval") as phase:
                    phase.add(loss=9.0)
                run.step(loss=9.0)
            gc.collect()
            assert (phase.result(), run.flush(), run.last) == (None, None, None)
            run.state_dict()
            with stepwatch.Run("own") as own:
                own.step(loss=5.0)
            sys.exit()
        assert os.wait()[1] == 0
        run.step(loss=2.0)
    """)
    assert stepwatch.load(tmp_path / "run")["loss/global"] == ([1, 2], [1, 2])
    assert steps_in_jsonl(tmp_path / "run") == [1, 2]
    assert stepwatch.load(tmp_path / "own")["loss/global"] == ([1], [5])


def test_the_journal_and_watchdog_need_no_gil_and_a_killed_writer_frees_its_rank(tmp_path):
    source = """
import ctypes, sys, stepwatch
run = stepwatch.Run(sys.argv[1], log_every=1, sinks=[print], hang_after_s=1.5)
for _ in range(49):
    run.step(loss=1.0)
with run.phase("data"):
    ctypes.PyDLL(None).sleep(600)  # Holds the GIL.
"""
    with subprocess.Popen(
        [sys.executable, "-c", source, tmp_path],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            warning = child.stderr.readline()
            with pytest.raises(OSError, match=f"already being written by process {child.pid}"):
                stepwatch.Run(tmp_path)
        finally:
            child.send_signal(signal.SIGKILL)
    assert "at step 50, in phase 'data'" in warning
    assert stepwatch.load(tmp_path)["loss/global"][0] == list(range(1, 50))
    stepwatch.Run(tmp_path).close()


def test_a_full_disk_stops_nothing_and_the_files_catch_up(script, tmp_path):
    done = script("""
        import resource, stepwatch
        seen = []
        run = stepwatch.Run("run", log_every=1, sinks=["jsonl", "tensorboard", seen.append])
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        for limit in (1000, most):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, most))
            for _ in range(300):
                run.step(loss=1.0)
            run.flush()
            assert len(seen) == run.steps
        run.close()
    """)
    assert done.stderr.count("File too large") == 3
    every_step = list(range(1, 601))
    assert steps_in_jsonl(tmp_path / "run") == every_step
    assert stepwatch.load(tmp_path / "run")["loss/global"][0] == every_step
    assert stepwatch.load(tmp_path / "run/tb")["loss/global"][0] == every_step


def test_importing_stepwatch_imports_no_framework(script):
    script("""
        import sys, stepwatch
        with stepwatch.Run("run") as run:
            run.step(loss=1.0)
        assert not {"torch", "jax", "numpy", "wandb", "fsspec", "mpi4py"} & sys.modules.keys()
    """)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (0, 1)),
        ({"RANK": "1", "WORLD_SIZE": "2", "PMI_RANK": "0", "PMI_SIZE": "9"}, (1, 2)),
        ({"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "3"}, (2, 3)),
        ({"SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "8"}, (5, 8)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_JOB_ID": "1"}, (0, 1)),
    ],
)
def test_the_launchers_variables_give_the_rank(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert stepwatch._core.placement(None, None) == expected
    assert stepwatch._core.placement(None, 1) == (0, 1)
