"""Under `stepwatch run`, resumes and several trainings keep the run's history.

Most scripts here report their saves and loads themselves, as the hooks do, and need no framework.
"""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from helpers.command_line import PROGRAM
from helpers.launch import LOOPBACK, torchrun

import stepwatch

TRAINER = """\
import math, os, shutil, signal, sys, time, stepwatch
from stepwatch._auto import history
from stepwatch._auto.settings import setting, user_options

def open_run(count=None):
    options, offset = history.start(count)
    print(options["start_step"], offset, flush=True)
    return stepwatch.Run(setting("dir"), **{"sinks": ["jsonl"], **options, **user_options()})

def train(steps, count=None, saves={}, loss=1.0, step_s=0, then=lambda run: None):
    with open_run(count) as run:
        for number in range(1, steps + 1):
            time.sleep(step_s)
            run.step(loss=loss * (1 + 1 / number), samples=2)
            if number in saves:
                save(saves[number], run.steps)
        then(run)

def save(path, step):
    with open(path, "w") as file:
        file.write("weights" * step)
    history.note_save(path, step)

def load(path, optimizer=False):
    history.note_load(path)
    if optimizer:
        history.note_optimizer_load()

def crash(run):
    raise RuntimeError

def kill(run):
    run.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""


class Job:
    def __init__(self, folder):
        self.folder, self.dir = folder, str(folder / "run")
        (folder / "trainer.py").write_text(TRAINER)

    def start(self, *sources, flags=(), **variables):
        """One command, which runs each source in a process of its own."""
        scripts = ["from trainer import *\n" + textwrap.dedent(source) for source in sources]
        loop = 'for source; do "$0" -c "$source"; done'
        command = ["sh", "-c", loop, sys.executable, *scripts]
        return subprocess.Popen(
            [PROGRAM, "run", "--dir", self.dir, *flags, "--", *command],
            cwd=self.folder,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def launch(self, *sources, **options):
        """Returns the step from which each run went on."""
        output, self.said = self.start(*sources, **options).communicate(timeout=120)
        self.offsets = [int(line.split()[1]) for line in output.splitlines()]
        return [int(line.split()[0]) for line in output.splitlines()]

    def report(self):
        return stepwatch.report(self.dir)

    def findings(self):
        return [(found["kind"], found["step"]) for found in self.report()["findings"]]

    def passes(self):
        return subprocess.run([PROGRAM, "check", self.dir], capture_output=True).returncode == 0


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


CRASH_AT_35 = "train(35, saves={10: 'early', 30: 'late'}, then=crash)"
FINISH_AT_35 = "train(35, saves={10: 'early', 30: 'late'})"


@pytest.mark.parametrize("is_one_command", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "start"),
    [
        (CRASH_AT_35, "load('late'); train(20)", 30),
        (CRASH_AT_35, "load('early'); train(20, 0)", 10),
        (CRASH_AT_35, "os.rename('late', 'moved'); load('moved'); train(20)", 30),
        (CRASH_AT_35, "shutil.copy2('late', 'early'); load('early'); train(20)", 30),
        (CRASH_AT_35, "os.symlink('late', 'last'); load('last'); load(None); train(20)", 30),
        (CRASH_AT_35, "load('late'); load('trainer.py'); train(20)", 30),
        (CRASH_AT_35.replace("crash", "kill"), "load('late'); train(20)", 30),
        (CRASH_AT_35, "train(20, 25)", 25),
        (FINISH_AT_35, "load('late', optimizer=True); train(20)", 30),
        # The optimizer's count lacks three updates that a GradScaler skipped.
        (FINISH_AT_35, "load('late'); train(20, 27)", 30),
        (FINISH_AT_35, "train(20, 35)", 35),
    ],
)
def test_a_resume_goes_on_from_its_checkpoint(job, is_one_command, first, second, start):
    starts = job.launch(first, second) if is_one_command else job.launch(first) + job.launch(second)
    assert starts == [0, start]
    report = job.report()
    assert (report["steps"], report["totals"]["samples"]) == (start + 20, 2 * start + 40)
    assert job.passes()


@pytest.mark.parametrize(
    ("second", "start"),
    [
        ("train(20)", 0),
        ("train(20, 0)", 0),
        ("load(None); train(20)", 35),
        ("load('trainer.py'); train(20, 0)", 35),
        ("load('late'); train(20, 0)", 35),
        ("os.utime('late', (0, time.time() + 9)); load('late', True); train(20)", 35),
    ],
)
def test_a_new_launch_supersedes_only_if_it_loaded_nothing(job, second, start):
    job.launch(FINISH_AT_35)
    assert job.launch(second) == [start]
    assert job.report()["steps"] == start + 20
    assert ("supersedes" in job.said) == (start == 0)


def test_a_folder_is_known_after_it_was_filled_and_renamed(job):
    source = """
        def save_folder(run):
            os.mkdir("partial")
            history.note_save("partial", 20)
            time.sleep(0.02)
            open("partial/shard", "w").close()
            os.rename("partial", "step-20")
            crash(run)
        train(25, then=save_folder)
    """
    assert job.launch(source, "load('step-20'); train(5)") == [0, 20]


def test_a_first_attempt_goes_on_from_another_runs_checkpoint(job):
    assert job.launch("load('trainer.py', True); train(20, 500)") == [500]
    assert (job.report()["steps"], job.report()["last_step"]) == (20, 520)


def test_a_chosen_start_step_holds_for_the_commands_first_attempt(job):
    sources = "train(20, saves={10: 'late'}, then=crash)", "load('late'); train(5)"
    assert job.launch(*sources, flags=["--set", "start_step=100"]) == [100, 110]
    assert job.report()["last_step"] == 115


def test_a_count_is_from_the_start_of_the_latest_training(job):
    sources = "train(30, 0)", "train(25, 0, then=crash)", "train(10, 20)"
    assert job.launch(*sources) == [0, 30, 50]
    assert job.offsets == [0, 30, 30]
    assert job.passes()


def test_trials_that_start_from_one_checkpoint_are_all_kept(job):
    trial = "load('base', optimizer=True); train(20, 30)"
    assert job.launch("train(30, 0, {30: 'base'})", trial, trial, trial) == [0, 30, 50, 70]


def test_a_failed_fine_tuning_is_replaced_by_the_next_launchs(job):
    job.launch("train(30, 0, {20: 'best'})", "load('best'); train(15, 0, then=crash)")
    assert job.launch("load('best'); train(25, 0)") == [30]
    assert (job.report()["steps"], job.passes()) == (55, True)


@pytest.mark.parametrize("in_one_process", [True, False])
def test_the_seam_between_healthy_trainings_is_no_finding(job, in_one_process):
    sources = ["train(205, loss=0.01, step_s=0.0005)", "train(205, loss=10, step_s=0.004)"]
    assert job.launch(*(["; ".join(sources)] if in_one_process else sources)) == [0, 205]
    report = job.report()
    assert (report["steps"], report["totals"]["samples"]) == (410, 820)
    kinds = {found["kind"] for found in report["findings"] if found.get("step") in range(200, 212)}
    assert not kinds & {"diverged", "loss_spike", "shift"}
    assert job.passes()
    assert "2 trainings" in " ".join(report["notes"])
    curve = dict(zip(*stepwatch.load(job.dir)["loss/global"], strict=True))
    assert curve[210] == pytest.approx(sum(10 + 10 / n for n in range(1, 6)) / 5)


def test_the_same_jump_within_one_training_is_a_finding(job):
    job.launch("train(205, loss=0.01)", "train(205, 205, loss=10)")
    assert ("diverged", 206) in job.findings()


@pytest.mark.parametrize(
    ("first", "finding"),
    [
        ("train(30, loss=math.nan)", ("nonfinite", 1)),
        ("train(30, then=crash)", ("died", 30)),
        ("train(30, then=kill)", ("died", 30)),
        ("train(0, then=crash)", ("died", 0)),
    ],
)
def test_a_broken_training_fails_the_run_until_a_new_launch_supersedes_it(job, first, finding):
    job.launch(first, "train(30)")
    assert job.findings()[0] == finding
    assert "stepwatch: Training 1 of 2: " in job.said
    assert not job.passes()
    job.launch("train(30)", "train(30)")
    assert (job.report()["steps"], job.passes()) == (60, True)


@pytest.mark.parametrize("late_rank", [0, 1])
def test_ranks_agree_whichever_opens_first(job, late_rank):
    def launch(source):
        wait = f"time.sleep(0.5 * (os.environ['RANK'] == '{late_rank}')); "
        ranks = [job.start(wait + source, RANK=rank, WORLD_SIZE="2") for rank in "01"]
        return [rank.communicate(timeout=120)[0].split()[::2] for rank in ranks]

    assert launch("train(30); train(20, saves={10: 'late'}, then=crash)") == [["0", "30"]] * 2
    assert launch("os.environ['RANK'] == '0' and load('late'); train(5)") == [["40"]] * 2
    assert job.report()["totals"]["samples"] == 2 * 2 * 45


def test_a_run_at_a_url_resumes_on_another_machine(job, tmp_path):
    job.dir = f"file://{tmp_path}/bucket/run"
    job.launch(CRASH_AT_35, XDG_CACHE_HOME=str(tmp_path / "one"))
    sources = "load('late'); train(20)", "train(10)"
    assert job.launch(*sources, XDG_CACHE_HOME=str(tmp_path / "other")) == [30, 50]
    assert (job.report()["steps"], job.report()["totals"]["samples"]) == (60, 120)


def test_the_wall_time_starts_with_the_command(job):
    timed = "time.sleep(0.4); train(5)"
    clock = "open('times', 'a').write(f'{time.time()} ')"
    job.launch(clock, "time.sleep(0.3)", timed, "time.sleep(0.5)", f"{timed}; {clock}")
    first, last = map(float, (job.folder / "times").read_text().split())
    wall = job.report()["wall_s"]
    total = wall.pop("total")
    assert total == pytest.approx(sum(wall.values()))
    assert wall["startup"] >= 0.3 + 0.4 + 0.4
    assert wall["down"] >= 0.5
    assert total == pytest.approx(last - first, abs=1)


def test_a_launch_that_fails_before_it_trains_fails_the_run(job):
    job.launch("train(30)", flags=["--set", "config.lr=0.1"])
    job.launch("pass")
    assert job.passes()
    job.launch("sys.exit(3)")
    report = job.report()
    assert (report["state"], report["error"], report["steps"]) == ("failed", "exit status 3", 30)
    assert (report["config"], job.passes()) == ({"lr": 0.1}, False)
    assert "The last launch failed before it trained (exit status 3)." in job.said
    assert job.launch("load(None); train(10)") == [30]
    assert job.passes()


def test_a_launch_that_fails_beside_a_live_run_leaves_that_alone(job):
    wait = "while not os.path.exists('done'): time.sleep(0.01)"
    live = job.start(f"run = open_run(); run.step(); print(flush=True)\n{wait}")
    live.stdout.readline(), live.stdout.readline()
    job.launch("sys.exit(3)")
    (job.folder / "done").touch()
    live.communicate(timeout=120)
    assert (job.report()["attempts"], job.report()["state"]) == (1, "finished")


WAIT_FOR_ALARM = """
    alarms = []
    def wait():
        while not alarms:
            time.sleep(0.02)
    options = history.start(None)[0] | {"hang_after_s": 0.3, "on_warning": alarms.append}
    run = stepwatch.Run(setting("dir"), sinks=[], **options)
    for _ in range(30):
        run.step()
    """


@pytest.mark.parametrize(
    ("rest", "is_hang"),
    [
        ("wait()", False),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit()); wait()", False),
        ("wait(); run.phase('checkpoint').begin().end()", False),
        ("phase = run.phase('eval').begin(); wait(); time.sleep(0.5)", False),
        ("with run.phase('eval'): wait(); time.sleep(0.5)\n    run.step()", True),
        ("wait(); run.step()", True),
        ("wait(); sys.exit(1)", True),
        ("with run.phase('data'): wait()", True),
        ("signal.signal(15, lambda *_: sys.exit()); wait(); os.kill(os.getpid(), 15)", True),
        (
            "try: wait(); signal.raise_signal(signal.SIGINT)\n    except KeyboardInterrupt: pass",
            True,
        ),
    ],
)
def test_work_after_the_last_step_is_no_hang(job, rest, is_hang):
    job.launch(WAIT_FOR_ALARM + rest)
    assert ("hang" in [found["kind"] for found in job.report()["findings"]]) == is_hang
    assert job.passes() != is_hang
    assert job.report()["state"] == ("failed" if "exit(1)" in rest else "finished")


def test_the_ledger_holds_no_secret(job):
    url = "s3://user:hunter22@bucket/model"
    source = f"train(20, then=lambda run: (history.note_save({url!r}, 10), crash(run)))"
    assert job.launch(source, f"load({url!r}); train(5)") == [0, 10]
    [ledger] = (job.folder / "run/journal").glob("*.saves")
    assert "hunter22" not in ledger.read_text()
    assert json.loads(ledger.read_text().split(maxsplit=7)[7]) == "s3://bucket/model"


RESTARTED = """\
import os, torch
restart = os.environ["TORCHELASTIC_RESTART_COUNT"]
torch.distributed.init_process_group(
    "gloo", f"file://{os.getcwd()}/store{restart}", rank=int(os.environ["RANK"]), world_size=2
)
model = torch.nn.Linear(4, 1)
done = 0
if os.path.exists("saved.pt"):
    weights, done = torch.load("saved.pt")
    model.load_state_dict(weights)
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(done + 1, 61):
    optimizer.zero_grad()
    parallel(torch.ones(2, 4)).square().mean().backward()
    optimizer.step()
    if step == 30 and os.environ["RANK"] == "0":
        torch.save((model.state_dict(), step), "saved.pt")
    if step == 45 and restart == "0":
        torch.distributed.barrier()
        raise RuntimeError("a lost node")
torch.distributed.destroy_process_group()
"""


def test_plain_sgd_goes_on_when_torchrun_restarts_its_workers(job, torch_python):
    (job.folder / "train.py").write_text(RESTARTED)
    command = [*torchrun(torch_python, 2, "--max-restarts=1"), "train.py"]
    words = [PROGRAM, "run", "--dir", job.dir, "--", *command]
    subprocess.run(words, cwd=job.folder, env=os.environ | LOOPBACK, check=True, timeout=240)
    report = job.report()
    assert (report["attempts"], report["steps"], report["totals"]["samples"]) == (2, 60, 240)
    assert job.passes()
