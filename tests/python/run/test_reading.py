"""`table`, `load(keys=)` and `report`."""

import json
import math
import pickle
import random

import pytest
from helpers.command_line import command

import stepwatch


def rows_of(columns):
    assert len({len(column) for column in columns.values()}) == 1
    rows = (zip(columns, cells, strict=True) for cells in zip(*columns.values(), strict=True))
    return [{key: value for key, value in row if not math.isnan(value)} for row in rows]


@pytest.fixture
def run_dir(tmp_path, open_run, clock):
    """Six steps of 1 s, whose loss is their number, and an evaluation after the third."""
    with open_run(log_every=2) as run:
        for step in range(1, 7):
            clock.advance(1)
            run.step(loss=step, tokens=10, lr=step / 10)
            if step == 3:
                with run.phase("eval") as evaluation:
                    evaluation.add(loss=0.5)
    return tmp_path / "run"


def test_a_row_for_each_step_with_a_record(run_dir):
    table = stepwatch.table(run_dir, ["loss/global", "eval/loss/global"])
    assert rows_of(table) == [
        {"step": 2, "loss/global": 1.5},
        {"step": 3, "eval/loss/global": 0.5},
        {"step": 4, "loss/global": 3.5},
        {"step": 6, "loss/global": 5.5},
    ]
    assert [(column.typecode, column.itemsize) for column in table.values()] == [
        ("q", 8),
        ("d", 8),
        ("d", 8),
    ]


def test_a_row_for_each_step(run_dir):
    table = stepwatch.table(run_dir, ["step", "loss", "step_s"], per_step=True)
    assert rows_of(table) == [{"step": n, "step_s": 1, "loss": n} for n in range(1, 7)]
    assert list(stepwatch.table(run_dir, per_step=True)["rank"]) == [0] * 6
    assert list(stepwatch.table(run_dir, ["step"], per_step=True)["step"]) == [1, 2, 3, 4, 5, 6]


def test_several_ranks_keep_their_column(tmp_path):
    runs = [stepwatch.Run(tmp_path, rank=n, world_size=2, sinks=[], timeout_s=1) for n in (0, 1)]
    for rank in (1, 0):
        runs[rank].step(loss=10 + rank)
        runs[rank].close()
    assert rows_of(stepwatch.table(tmp_path, "loss", per_step=True)) == [
        {"step": 1, "rank": 0, "loss": 10},
        {"step": 1, "rank": 1, "loss": 11},
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_table_has_the_rows_of_an_export(tmp_path, open_run, clock, seed):
    """With resumes, repeated evaluations, and values logged for earlier steps."""
    rng = random.Random(seed)
    step = 0
    for _ in range(3):
        with open_run(log_every=rng.randint(1, 4), start_step=rng.randint(step // 2, step)) as run:
            for _ in range(rng.randint(1, 30)):
                while rng.random() < 0.3:
                    with run.phase("eval") as evaluation:
                        evaluation.add(loss=rng.random())
                clock.advance(1)
                run.step(loss=rng.random(), **({"rare": 1} if rng.random() < 0.1 else {}))
                if rng.random() < 0.2:
                    run.log({"late": rng.random()}, step=rng.randint(1, run.steps))
            step = run.steps
    for per_step, options in (False, ["--records"]), (True, []):
        lines = command("export", tmp_path / "run", "--format", "jsonl", *options).splitlines()
        table = stepwatch.table(tmp_path / "run", per_step=per_step)
        assert rows_of(table) == [json.loads(line) for line in lines]


def test_a_foreign_log_as_a_table(tmp_path):
    (tmp_path / "log.csv").write_text("step,loss,elapsed_s\n1,3,10\n2,,12\n3,1,14\n")
    assert rows_of(stepwatch.table(tmp_path / "log.csv", ["loss", "step_s"], per_step=True)) == [
        {"step": 1, "loss": 3},
        {"step": 2, "step_s": 2},
        {"step": 3, "loss": 1, "step_s": 2},
    ]
    assert stepwatch.load(tmp_path / "log.csv", ["loss"]) == {"loss": ([1, 3], [3, 1])}


def test_load_gives_the_chosen_keys_in_lists_of_their_own(run_dir):
    curves = stepwatch.load(run_dir, keys=["loss/global", "tokens/total"])
    assert curves == {
        "loss/global": ([2, 4, 6], [1.5, 3.5, 5.5]),
        "tokens/total": ([2, 4, 6], [20, 40, 60]),
    }
    assert curves["loss/global"][0] is not curves["tokens/total"][0]


@pytest.mark.parametrize("read", [stepwatch.load, stepwatch.table])
def test_a_wrong_key_is_refused_with_the_right_ones(run_dir, read):
    with pytest.raises(KeyError, match=r"has no key loss; it has .*loss/global"):
        read(run_dir, ["loss"])
    with pytest.raises(TypeError, match="keys must be strings"):
        read(run_dir, [1])


def test_a_report_is_a_dict_to_json_and_pickle(run_dir):
    report = stepwatch.report(run_dir)
    assert json.loads(json.dumps(report)) == report
    copy = pickle.loads(pickle.dumps(report))
    assert (type(copy), copy["steps"]) == (dict, 6)


def test_a_value_with_a_built_in_name_has_one_prefix(tmp_path, open_run):
    with open_run() as run:
        run.step(step_s=100)
    assert list(stepwatch.table(tmp_path / "run", per_step=True)["value/step_s"]) == [100]
    assert list(stepwatch.table(tmp_path / "run")["value/step_s/global"]) == [100]


def test_a_table_of_sparse_keys_that_cannot_fit_is_refused_before_it_takes_memory(script):
    script("""
        import pytest, resource, stepwatch

        with stepwatch.Run("run", sinks=[]) as run:
            for step in range(40_000):
                run.log({f"prompt_{step % 10_000}": step}, step=step)
        with open("log.jsonl", "w") as log:
            log.writelines(f'{{"step": {n}, "prompt_{n % 10_000}": {n}}}\\n' for n in range(40_000))
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        for path in ("run", "log.jsonl"):
            with pytest.raises(MemoryError, match=r"40,000 rows and 10,000 keys .* 3.20GB.* keys="):
                stepwatch.table(path)
        assert int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) < 300_000
        fitting = stepwatch.table("run", [f"prompt_{n}" for n in range(1000)])
        assert (len(fitting["step"]), fitting["prompt_999"][-1]) == (4000, 30_999)
    """)
