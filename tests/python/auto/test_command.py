"""`stepwatch run` leaves its command as it is, and says how it ended."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.command_line import PROGRAM
from helpers.hooked import TRAINING, run
from helpers.launch import mpirun, torchrun

import stepwatch


def test_a_command_that_cannot_start_gets_a_shells_status(tmp_path):
    assert (
        run("--", "no-such-program", status=127).stderr
        == "stepwatch: no-such-program: command not found\n"
    )
    assert "Permission denied" in run("--", tmp_path, status=126).stderr
    assert "COMMAND is required" in run("--dir", "a", status=2).stderr


def test_one_that_never_trains_keeps_its_words_streams_and_status(tmp_path):
    words = ["--dir", "[a,b]", "", "--", "++", "s3://a $(b)"]
    source = "import sys; print(sys.argv[1:], input()); sys.exit(7)"
    done = run(sys.executable, "-c", source, *words, status=7, input="typed", cwd=tmp_path)
    assert done.stdout == f"{words} typed\n"
    assert done.stderr.startswith("stepwatch: nothing was recorded")
    assert list(tmp_path.iterdir()) == []


def test_it_inherits_the_same_signals_and_descriptors_through_the_python_command():
    probe = ["bash", "-c", "ls /proc/self/fd; exec grep ^Sig[BI] /proc/self/status"]
    through = [sys.executable, "-m", "stepwatch", "run", "--"]
    assert subprocess.check_output([*through, *probe]) == subprocess.check_output(probe)


def test_its_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'own'")
    source = (
        "import sitecustomize, sys; print(sitecustomize.mark, sys.path, 'stepwatch' in sys.modules)"
    )
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    plain = subprocess.check_output([sys.executable, "-c", source], text=True, **options)
    assert run(sys.executable, "-c", source, **options).stdout == plain


COUNTING = """\
import os, signal, sys
wanted = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.isatty(0), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
    print(number.name, flush=True)
"""


def test_a_signal_arrives_once_whether_it_went_to_the_terminal_the_group_or_the_process():
    terminal, its_end = pty.openpty()
    words = ["setsid", "--ctty", PROGRAM, "run", sys.executable, "-c", COUNTING]
    with subprocess.Popen(words, stdin=its_end, stdout=subprocess.PIPE, text=True) as job:
        heard = [job.stdout.readline()]
        for send in (
            lambda: os.write(terminal, b"\x03"),
            lambda: os.killpg(job.pid, signal.SIGTERM),
            lambda: job.send_signal(signal.SIGINT),
        ):
            send()
            heard.append(job.stdout.readline())
        job.send_signal(signal.SIGUSR1)
        assert "".join([*heard, job.stdout.read()]).split() == [
            "True",
            "SIGINT",
            "SIGTERM",
            "SIGINT",
        ]
    assert job.returncode == 0


@pytest.mark.parametrize(
    ("ending", "status", "error"),
    [
        ("time.sleep(1.2); os.kill(os.getpid(), signal.SIGKILL)", -9, "SIGKILL"),
        ("sys.exit(3)", 3, "exit status 3"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("os._exit(0)", 0, None),
    ],
)
def test_its_end_is_recorded_at_once(record, ending, status, error):
    done, report = record(f"train(); {ending}", launcher=[sys.executable], status=status)
    assert (report["state"], report.get("error")) == ("failed" if error else "finished", error)
    assert report["steps"] == 30
    assert done.stderr.endswith("stepwatch: for more: stepwatch report run\n")
    assert f"stepwatch: {report['verdict']}\n" in done.stderr


def test_a_killed_rank_is_named_as_soon_as_its_launcher_ends(record, torch_python):
    source = """
        torch.distributed.init_process_group("gloo")
        train()
        time.sleep(1.2)
        if os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(4), os.abort()))
        time.sleep(600)
    """
    _, report = record(source, launcher=torchrun(torch_python, 2), status=1)
    assert (report["findings"][0]["kind"], report["findings"][0]["rank"]) == ("died", 1)


def test_ranks_under_mpirun_are_one_run(record, torch_python):
    done, report = record("from mpi4py import MPI; train()", launcher=mpirun(2, torch_python))
    assert (report["ranks"], report["steps"], report["totals"]["samples"]) == (2, 30, 120)
    assert done.stderr.count("a step is an update by Adam") == 1


def test_a_script_with_a_run_of_its_own_is_left_alone(record, tmp_path):
    source = """
        import stepwatch
        with stepwatch.Run("own", sinks=[]) as run:
            run.step(loss=train())
    """
    done, report = record(source)
    assert report is None
    assert stepwatch.report(tmp_path / "own")["steps"] == 1
    assert done.stderr.endswith("stepwatch report own\n")


def test_a_loaders_worker_that_trains_records_nothing(record):
    source = """
        class Examples(torch.utils.data.IterableDataset):
            def __iter__(self):
                yield train()

        list(torch.utils.data.DataLoader(Examples(), num_workers=1))
    """
    done, report = record(source)
    assert report is None
    assert "nothing was recorded" in done.stderr


def test_of_two_processes_that_train_apart_only_the_first_is_recorded(record):
    source = """
        import subprocess
        train()
        if not sys.argv[1:]:
            subprocess.run([sys.executable, "train.py", "second"], check=True)
    """
    done, report = record(source)
    assert (report["attempts"], done.stderr.count("another already trains")) == (1, 1)


def test_a_directory_that_cannot_be_written_costs_only_the_recording(tmp_path, torch_python):
    (tmp_path / "file").touch()
    done = run(
        "--dir", tmp_path / "file/run", torch_python, "-c", TRAINING + "train(); print('done')"
    )
    assert (done.stdout, done.stderr.count("recording ends")) == ("done\n", 1)


def test_a_resumed_script_goes_on_from_its_optimisers_step(record):
    source = """
        if os.path.exists("saved.pt"):
            optimizer.load_state_dict(torch.load("saved.pt"))
        train()
        torch.save(optimizer.state_dict(), "saved.pt")
    """
    record(source)
    _, report = record(source)
    assert (report["attempts"], report["steps"], report["totals"]["samples"]) == (2, 60, 120)


def test_without_a_directory_it_makes_one_named_for_the_script(tmp_path):
    (tmp_path / "fit.py").write_text(TRAINING + "train(); os.chdir('/')")
    run("--", sys.executable, "fit.py", cwd=tmp_path)
    [made] = Path(tmp_path, "runs").glob("fit-*")
    assert json.loads((made / "metrics.jsonl").read_text().splitlines()[-1])["step"] == 30
