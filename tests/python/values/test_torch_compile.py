"""stepwatch's calls inside a function that torch.compile runs."""

from pathlib import Path

import pytest
import torch

import stepwatch

# torch 2.5 warns of any native class that is made in a compiled function.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Graph break .* None.Run.__new__")


@pytest.fixture
def compiled_files():
    """The files of the frames that Dynamo compiles."""
    files = set()
    torch._dynamo.reset()
    hook = torch._dynamo.convert_frame.register_bytecode_hook(
        lambda code, _: files.add(code.co_filename)
    )
    yield files
    hook.remove()


def step_and_add(run, x):
    run.add(loss=x.sum(), wait=[x], nested={"first": x[0]})
    run.step(tokens=x.numel())


def phases(run, x):
    with run.phase("eval") as phase:
        phase.add(loss=x.sum())
    assert phase.result()["eval/loss/global"] == 6
    again = run.phase("forward").begin()
    again.end()


def log(run, x):
    run.log({"sum": x.sum()})
    run.flush()
    assert run.last["sum"] == 6


def data(run, x):
    assert [item.sum().item() for item in run.data([x, x])] == [6, 6]
    assert next(run.data([5])) == 5


def state(run, x):
    before = run.steps
    run.step()
    assert run.state_dict()["step"] == run.steps == before + 1
    assert len(run.history("step")) == before + 1


def attributes(run, x):
    run.flops_per_token = run.peak_flops = 2.0 + run.steps
    run.step()
    assert run.flops_per_token == run.peak_flops == 1 + run.steps


@pytest.mark.parametrize("calls", [step_and_add, phases, log, data, state, attributes])
def test_each_call_works_and_none_of_stepwatchs_frames_is_compiled(open_run, compiled_files, calls):
    run = open_run()
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def train(x):
        x = x * 2
        calls(run, x)
        return x + 1

    for _ in range(3):
        assert train(torch.ones(3)).tolist() == [3, 3, 3]
    assert len(graphs) >= 2, "what comes before and after the calls is still compiled"
    assert compiled_files == {__file__}


def test_a_whole_run_opens_resumes_and_closes_there(tmp_path, compiled_files):
    @torch.compile(backend="eager")
    def train(x):
        x = x * 2
        with stepwatch.Run(tmp_path, sinks=[]) as first:
            first.step(loss=x.sum(), tokens=1)
            saved = first.state_dict()
        second = stepwatch.Run(tmp_path, sinks=[])
        second.load_state_dict(saved)
        second.step(loss=x.sum() + 2, tokens=1)
        second.close()
        return second.last, stepwatch.load(tmp_path)

    last, curves = train(torch.ones(3))
    assert (last["step"], last["loss/global"], curves["tokens/total"][1][-1]) == (2, 7, 2)
    package = str(Path(stepwatch.__file__).parent)
    assert [file for file in compiled_files if file.startswith(package)] == []


def test_calls_in_a_compiled_function_cause_no_recompilation(open_run, compiled_files):
    run = open_run()

    @torch.compile(backend="eager")
    def train(x):
        with run.phase("forward"):
            loss = (x * 2).sum()
        run.step(loss=loss)
        run.log({"double": loss * 2})

    train(torch.ones(3))
    with torch._dynamo.config.patch(error_on_recompile=True):
        for value in (2.0, 3.0):
            train(torch.full((3,), value))
    run.close()
    assert run.last["loss/global"] == 12


def test_generated_code_is_not_the_users_line_wherever_it_is_kept(tmp_path, monkeypatch):
    from torch._inductor.codecache import PyCodeCache

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    generated = PyCodeCache.load("import time\ndef call():\n time.sleep(0.03)")
    assert generated.__file__.startswith(str(tmp_path))
    with stepwatch.Run(tmp_path / "run", sinks=[], stacks=500) as run:
        for _ in range(8):
            generated.call()
            run.step()
    assert stepwatch.report(tmp_path / "run")["hot_lines"][0]["file"] == __file__
