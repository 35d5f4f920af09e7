"""A real GPU. These are the only tests that may be skipped."""

import pytest
import torch

import stepwatch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def busy():
    torch.cuda._sleep(50_000_000)


def test_step_times_are_the_devices_and_nothing_synchronises(tmp_path):
    loss = torch.zeros((), device="cuda")
    events = [torch.cuda.Event(enable_timing=True) for _ in range(20)]
    with stepwatch.Run(tmp_path, sinks=[], log_every=20, untimed_steps=1) as run:
        torch.cuda.set_sync_debug_mode("error")
        try:
            for event in events:
                busy()
                run.step(loss=loss.add_(1))
                event.record()
            assert not events[-1].query()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    mean_s = events[0].elapsed_time(events[-1]) / 1e3 / 19
    assert run.last["step_s/global"] == pytest.approx(mean_s, rel=0.01)
    assert run.last["loss/global"] == 10.5


def test_queued_work_hides_a_fetch_and_belongs_to_its_phase(tmp_path):
    torch.zeros((), device="cuda")
    with stepwatch.Run(tmp_path, sinks=[], untimed_steps=1) as run:
        busy()
        run.step()
        with run.phase("eval"):
            for _ in range(5):
                busy()
        for _ in run.data(range(5)):
            busy()
            run.step()
    assert run.last["data_stall_s/global"] == 0
    assert run.last["phase_s/eval/global"] == pytest.approx(5 * run.last["step_s/global"], rel=0.2)


def test_a_graph_is_captured_while_values_are_in_flight_and_each_replay_counts(tmp_path):
    loss = torch.zeros((), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with stepwatch.Run(tmp_path, sinks=[]) as run:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        for _ in range(20):
            busy()
        run.step(wait=loss)
        with torch.cuda.stream(side):
            graph.capture_begin()
            loss.add_(1)
            with pytest.raises(RuntimeError, match="graph capture"):
                run.step(loss=loss)
            graph.capture_end()
        for _ in range(3):
            graph.replay()
            run.step(loss=loss)
    assert run.last["loss/global"] == 2


def test_memory_is_read_without_resetting_the_peak(tmp_path):
    torch.empty(1 << 28, dtype=torch.uint8, device="cuda")
    peak = torch.cuda.max_memory_allocated()
    with stepwatch.Run(tmp_path, sinks=[], log_every=1) as run:
        for _ in range(20):
            busy()
            run.step(loss=torch.ones((), device="cuda"))
            run.flush()
    assert run.last["memory/device_peak_bytes/global"] == peak == torch.cuda.max_memory_allocated()
