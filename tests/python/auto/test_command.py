"""`stepwatch run` leaves its command as it is, and says how it ended."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers.command_line import PROGRAM
from helpers.launch import LOOPBACK, mpirun, torchrun

import stepwatch

TRAINING = """\
import os, signal, sys, time, torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())

def train(steps=30, get_batch=lambda: torch.ones(2, 4)):
    for _ in range(steps):
        inputs = get_batch()
        error = model(inputs).square().mean()
        (3 * error).backward()
        optimizer.step()
    return error.item()
"""


def run(*words, status=0, **options):
    done = subprocess.run(
        [PROGRAM, "run", *words], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def record(tmp_path, torch_python):
    """Runs TRAINING and then the source, and returns the process and the run's report."""

    def record_(source, *flags, launcher=(torch_python,), status=0):
        (tmp_path / "train.py").write_text(TRAINING + textwrap.dedent(source))
        words = ["--dir", "run", *flags, "--", *launcher, "train.py"]
        done = run(*words, status=status, cwd=tmp_path, env=os.environ | LOOPBACK)
        return done, stepwatch.report(tmp_path / "run") if (tmp_path / "run").exists() else None

    return record_


def test_a_command_that_cannot_start_gets_a_shells_status(tmp_path):
    assert (
        run("--", "no-such-program", status=127).stderr
        == "stepwatch: no-such-program: command not found\n"
    )
    assert "Permission denied" in run("--", tmp_path, status=126).stderr
    assert "COMMAND is required" in run("--dir", "a", status=2).stderr
    ranked = os.environ | {"RANK": "1", "WORLD_SIZE": "2"}
    assert "the same --dir" in run("true", status=2, env=ranked).stderr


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


def test_a_model_can_still_be_scripted_traced_exported_and_copied(record):
    source = """
        import copy, pickle, torch.fx

        def convert():
            inputs = torch.ones(2, 4)
            for made in (
                torch.jit.script(model), torch.jit.trace(model, inputs), copy.deepcopy(model),
                torch.fx.symbolic_trace(model), torch.export.export(model, (inputs,)).module(),
            ):
                assert torch.equal(made(inputs), model(inputs))
            assert b"stepwatch" not in pickle.dumps([model, torch.save])

        for _ in range(2):
            with torch.no_grad():
                convert()
            train()
    """
    done, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (60, 120), done.stderr


def test_without_an_optimiser_each_backward_pass_is_a_step_with_its_batch(tmp_path, torch_python):
    source = "import torch; model = torch.nn.Linear(4, 1)\n"
    source += "for _ in range(9): model(torch.ones(2, 4)).sum().backward()"
    run("--dir", tmp_path, torch_python, "-c", source)
    assert stepwatch.report(tmp_path)["totals"] == {"samples": 18}


@pytest.mark.parametrize(
    ("rest", "warning"),
    [
        ("for _ in range(9): model(inputs).sum().backward()", "last 9 backward passes led to no"),
        ("for x in torch.utils.data.DataLoader(inputs): model(x)", "batches were not back-prop"),
    ],
)
def test_work_after_the_last_step_is_warned_of(record, rest, warning):
    assert warning in record(f"train(); inputs = torch.ones(9, 4)\n{rest}")[0].stderr


def test_a_scaler_that_skips_every_update_is_no_all_clear(record):
    source = """
        scaler = torch.amp.GradScaler("cpu")
        model.weight.register_hook(lambda gradient: gradient * torch.nan)
        for _ in range(40):
            scaler.scale(model(torch.ones(2, 4)).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
    """
    assert record(source)[1]["findings"][0]["kind"] == "nonfinite"


def test_names_override_the_loss_and_the_batch(record):
    done, report = record(
        "print(train())", "--loss", "error", "--batch=none", "--step", "optimizer"
    )
    assert report["curves"]["loss"]["last"] == pytest.approx(float(done.stdout))
    assert "samples" not in report.get("totals", {})


def test_a_hook_that_fails_warns_once_and_the_others_go_on(record):
    done, report = record("train()", "--loss", "missing")
    assert done.stderr.count("goes on without the loss, after NameError") == 1
    assert (report["steps"], "loss" in report["curves"]) == (30, False)


def test_a_directory_that_cannot_be_written_costs_only_the_recording(tmp_path, torch_python):
    (tmp_path / "file").touch()
    done = run(
        "--dir", tmp_path / "file/run", torch_python, "-c", TRAINING + "train(); print('done')"
    )
    assert (done.stdout, done.stderr.count("recording ends")) == ("done\n", 1)


def test_a_slow_plain_function_is_a_wait_for_data(record):
    source = """
        def get_batch():
            time.sleep(0.05)
            return torch.ones(2, 4)

        train(60, get_batch)
    """
    _, report = record(source)
    [stall] = [found for found in report["findings"] if found["kind"] == "input_bound"]
    assert stall["where"][0]["function"] == "get_batch"


def test_scalars_for_tensorboard_and_wandb_are_kept(record, tmp_path):
    source = """
        import wandb
        from torch.utils.tensorboard import SummaryWriter
        writer = SummaryWriter("board")
        writer.add_scalar("early", 1)
        train()
        writer.add_scalar("loss", torch.tensor(2.0), 7)
        writer.add_scalars("both", {"a": 3})
        with wandb.init(mode="offline", dir=".", settings={"x_disable_stats": True}):
            wandb.log({"val": {"accuracy": 4}, "text": "no number"})
    """
    record(source)
    curves = stepwatch.load(tmp_path / "run")
    keys = ("early", "value/loss", "both/a", "val/accuracy")
    assert [curves[key] for key in keys] == [([0], [1]), ([30], [2]), ([30], [3]), ([30], [4])]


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
