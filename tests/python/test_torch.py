"""Real torch on the CPU, and the CUDA adapter on a scripted device."""

import copy
import json
import sys
import weakref

import pytest
import torch
import torch.distributed.checkpoint as dcp

import stepwatch
import stepwatch.torch
from stepwatch import _cuda


def test_cpu_tensors_are_read_at_the_call_and_their_graph_is_not_kept(open_run, records):
    run = open_run()
    weight = torch.ones(1, requires_grad=True)
    loss = weight * 3
    count = torch.tensor(2**53 + 1)
    run.step(loss=loss, tokens=count, half=torch.tensor([[1.5]], dtype=torch.bfloat16), wait=[loss])
    count.zero_()
    alive = weakref.ref(loss)
    del loss
    assert alive() is None
    with pytest.raises(ValueError, match="loss has 4 elements"):
        run.step(loss=torch.ones(2, 2))
    with pytest.raises(TypeError, match="loss"):
        run.step(loss=torch.ones((), device="meta"))
    run.close()
    found = [records[0][f"{key}/global"] for key in ("loss", "tokens", "half")]
    assert found == [3, 2**53 + 1, 1.5]


def test_a_data_loader_with_forked_workers_is_timed(tmp_path):
    loader = torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=1)
    with stepwatch.Run(tmp_path, sinks=[]) as run:
        for batch in run.data(loader):
            run.step(samples=len(batch))
    assert run.last["samples/global"] == 8
    assert len(run.history("data")) == 4


def test_a_compilation_is_recorded_with_its_step(tmp_path):
    records = []
    double = torch.compile(lambda x: 2 * x, backend="eager", dynamic=False)
    with stepwatch.Run(tmp_path, log_every=1, sinks=[records.append]) as run:
        for size in (3, 3, 3, 5, 5):
            run.step(loss=double(torch.ones(size)).sum())
    assert [r["step"] for r in records if "compile_s/global" in r] == [1, 4]


def test_the_forward_hook_times_the_model_but_not_its_copy(open_run, clock):
    class Slow(torch.nn.Module):
        def forward(self, seconds):
            clock.advance(seconds)
            return 1 / seconds

    run = open_run()
    model = Slow()
    hook = stepwatch.torch.time_forward(run, model)
    model(2)
    copy.deepcopy(model)(4)
    with pytest.raises(ZeroDivisionError):
        model(0)
    hook.remove()
    model(8)
    stepwatch.torch.time_forward(run, model)
    run.close()
    assert model(1) == 1
    assert run.history("forward") == [(1, 2), (1, 0)]


def test_the_forward_hook_leaves_a_full_graph_whole(open_run):
    run = open_run()
    model = torch.nn.Linear(2, 2)
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    for module in (model, compiled):
        stepwatch.torch.time_forward(run, module)
    compiled(torch.ones(2))
    run.flush()
    assert len(run.history("forward")) == 1


def _through_json(run, _):
    state = json.loads(json.dumps(run.state_dict()))
    return lambda new: new.load_state_dict(state)


def _through_torch_save(run, path):
    torch.save({"telemetry": run.state_dict()}, path)
    return lambda new: new.load_state_dict(torch.load(path, weights_only=True)["telemetry"])


def _through_distributed_checkpoint(run, path):
    dcp.save({"telemetry": run}, checkpoint_id=path)
    return lambda new: dcp.load({"telemetry": new}, checkpoint_id=path)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize(
    "save", [_through_json, _through_torch_save, _through_distributed_checkpoint]
)
def test_the_state_round_trips(open_run, tmp_path, save):
    with open_run() as first:
        for _ in range(5):
            first.step(loss=1, tokens=10)
        restore = save(first, tmp_path / "checkpoint")
    with open_run() as second:
        restore(second)
        for _ in range(5):
            second.step(loss=3, tokens=10)
    assert [second.last[key] for key in ("step", "loss/global", "tokens/total")] == [10, 2, 100]
    assert len(second.history("step")) == 10


class ScriptedCuda:
    """TorchCuda's interface. An event is done when the work queued before it is."""

    class Event:
        def elapsed_time(self, end):
            return (end.done_ns - self.done_ns) / 1e6

    def __init__(self, clock):
        self._clock = clock
        self._free_ns = 0
        self.is_capturing = False
        self.events = 0

    def queue(self, seconds):
        self._free_ns = max(self._free_ns, self._clock.now_ns()) + round(seconds * 1e9)

    def pinned(self, shape):
        return torch.zeros(shape, dtype=torch.uint8)

    def capturing(self):
        return self.is_capturing

    def new_event(self):
        self.events += 1
        return self.Event()

    def record(self, event):
        event.done_ns = max(self._free_ns, self._clock.now_ns())

    def query(self, event):
        return self._clock.now_ns() >= event.done_ns


class OnDevice(torch.Tensor):
    is_cuda, is_cpu = True, False

    def get_device(self):
        return 0


def on_device(value, **options):
    return torch.tensor(value, **options).as_subclass(OnDevice)


@pytest.fixture
def cuda(clock, monkeypatch):
    device = ScriptedCuda(clock)
    device.name = lambda: "NVIDIA H100 80GB HBM3"
    device.memory = lambda: [1, 2, 3, 4]
    monkeypatch.setattr("stepwatch._torch.TorchCuda", lambda index: device)
    return device


def test_cuda_values_are_timed_by_events_and_copied_at_the_call(open_run, clock, cuda, records):
    run = open_run(untimed_steps=1, flops_per_token=98.9e9)
    loss = on_device(0.0, requires_grad=True)
    with torch.inference_mode():
        run.step(wait=loss)
    for step in range(1, 10):
        with run.phase("data"):
            clock.advance(0.03)
        cuda.queue(0.1)
        loss.data.fill_(step)
        extras = {f"k{i}": on_device(i, dtype=torch.bfloat16) for i in range(_cuda._CELLS_PER_SLOT)}
        run.step(loss=loss, tokens=on_device([100]), **extras)
    with run.phase("checkpoint"):
        cuda.queue(2)
    cuda.queue(0.1)
    run.step(tokens=100)
    clock.advance(10)
    run.close()
    first, second = records
    assert (first["loss/global"], first["k15/global"], first["tokens/global"]) == (5, 15, 900)
    assert first["data_stall_s/global"] == pytest.approx(0.03 / 9)
    assert second["step_s/global"] == pytest.approx(0.1)
    assert second["phase_s/checkpoint/global"] == pytest.approx(2)
    assert second["mfu/global"] == pytest.approx(0.1)


def test_cuda_slots_are_reused_and_memory_is_sampled(open_run, cuda):
    run = open_run(log_every=1)
    for _ in range(50):
        run.step(loss=on_device(1.0))
        run.flush()
    assert cuda.events <= 3
    keys = ("device", "device_peak", "device_reserved", "device_capacity")
    assert [run.last[f"memory/{key}_bytes/global"] for key in keys] == [1, 2, 3, 4]


def test_a_signal_handlers_exit_inside_the_fence_reaches_the_trainer(open_run, cuda, capfd):
    run = open_run()
    run.step(loss=on_device(1.0))
    cuda.capturing = lambda: sys.exit("pre-empted")
    with pytest.raises(SystemExit, match="pre-empted"):
        next(run.data([1]))
    del cuda.capturing
    run.close()
    assert capfd.readouterr().err == ""


def test_values_are_refused_during_graph_capture_but_phases_pass(open_run, cuda):
    run = open_run()
    run.step(loss=on_device(1.0))
    cuda.is_capturing = True
    with run.phase("forward"), pytest.raises(RuntimeError, match="graph capture"):
        run.step(loss=on_device(1.0))
    assert run.steps == 1
