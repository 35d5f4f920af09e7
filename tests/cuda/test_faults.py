"""A runtime that fails, hangs or is another maker's."""

import sys

import pytest
import torch

pytestmark = pytest.mark.stand_in

# A capture that lasts until the completion thread has queried, or would have many times.
CAPTURE = """
    import time
    loss = torch.full((), 3.0, device="cuda")
    run = stepwatch.Run("run", sinks=[])
    stand_in.hold(torch.cuda.current_stream())
    run.step(loss=loss)
    stand_in.wait_for_query()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        stand_in.take_calls()
        loss.add_(1)
        {during}
        graph.capture_end()
    stand_in.release()
    run.close()
    assert run.last["loss/global"] == 3
"""
QUERIED = CAPTURE.format(during="stand_in.wait_for_query(2)")
IDLED = CAPTURE.format(during="time.sleep(0.3)")


def test_a_query_does_not_break_a_capture(script):
    script(QUERIED)


def test_it_does_if_the_relaxed_mode_is_ignored(script):
    # The query that breaks it is the last, since its value has then failed.
    source = "    stand_in.ignore_relaxed_mode(True)" + CAPTURE.format(
        during="stand_in.wait_for_query()"
    )
    assert "previous error during capture" in script(source, status=1).stderr


@pytest.mark.parametrize(
    "device",
    [
        "torch.cuda.init(); torch.version.hip = '7.0'",
        # As with XPU, or a runtime that is linked statically: torch.Event does all.
        "stepwatch._core.GpuRuntime.find = lambda prefix: None",
    ],
    ids=["rocm", "torch_event"],
)
def test_where_any_query_would_break_a_capture_there_is_none(script, device):
    script(f"    {device}; stand_in.ignore_relaxed_mode(True)" + IDLED)


def test_torchs_own_events_time_steps_as_the_runtimes_do(script):
    script("""
        stepwatch._core.GpuRuntime.find = lambda prefix: None
        loss = torch.zeros((), device="cuda")
        with stepwatch.Run("run", sinks=[]) as run:
            stand_in.hold(torch.cuda.current_stream())
            for milliseconds in (10, 50, 100):
                torch.cuda._sleep(milliseconds * 1_000_000)
                run.step(loss=loss.add_(1))
            stand_in.release()
        assert run.last["loss/global"] == 2
        assert dict(run.history("step")[1:]) == pytest.approx({2: 0.05, 3: 0.1}, rel=0.01)
    """)


def test_a_stuck_query_holds_neither_python_nor_close_nor_the_exit(script):
    script("""
        from concurrent.futures import Future
        loss = torch.ones((), device="cuda")
        run = stepwatch.Run("run", sinks=[], timeout_s=1)
        # Its poll takes the GIL, just before the one that gets stuck.
        future = Future()
        run.add(extra=future)
        stand_in.block_queries(True)
        stand_in.log_calls(True)
        run.step(loss=loss, tokens=5)
        future.set_result(1)
        stand_in.wait_for_query()
        for _ in range(100):
            run.step(loss=loss, tokens=5)
        run.close()
        assert stepwatch.load("run")["tokens/total"][1][-1] == 505
    """)


def test_a_sticky_error_is_counted_and_left_for_the_trainer_to_meet(script):
    done = script("""
        loss = torch.full((), 3.0, device="cuda")
        stream = torch.cuda.current_stream()
        with stepwatch.Run("run", sinks=[]) as run:
            run.step(loss=loss)
            run.flush()
            stand_in.hold(stream)
            stand_in.queue_fault(stream)
            run.step(loss=loss)
            stand_in.release()
            for _ in run.data(range(2)):
                with run.phase("forward"):
                    run.step(loss=loss, tokens=1)
            run.step(loss=loss, wait=[loss])
        assert (run.last["loss/global"], run.last["failed/global"]) == (3, 5), run.last
        assert run.last["tokens/global"] == 2
        with pytest.raises(RuntimeError, match="illegal memory access"):
            loss.item()
    """)
    assert done.stderr.count("stepwatch: ") == 1
    assert "illegal memory access" in done.stderr


def test_so_is_one_from_before_the_device_was_set_up(script):
    script("""
        with stepwatch.Run("run", sinks=[]) as run:
            run.step(loss=1)
            loss = torch.ones((), device="cuda")
            stand_in.queue_fault(torch.cuda.current_stream())
            run.step(loss=loss)
        assert (run.last["loss/global"], run.last["failed/global"]) == (1, 1)
    """)


def test_a_signal_handlers_exit_inside_the_fence_reaches_the_trainer(open_run, warnings):
    run = open_run()
    # A fence runs Python only on a stream that is new to it.
    with (
        torch.cuda.stream(torch.cuda.Stream(priority=-2)),
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(SystemExit, match="pre-empted"),
    ):
        patch.setattr("stepwatch._values.gpu.Gpu.current_stream", lambda _: sys.exit("pre-empted"))
        next(run.data([1]))
    run.step(loss=torch.ones((), device="cuda"))
    run.close()
    assert (run.last["loss/global"], warnings) == (1, [])


def test_without_torchs_private_calls_the_public_ones_are_used(script):
    script("""
        loss = torch.full((), 2.0, device="cuda")
        del torch._C._cuda_getCurrentRawStream, torch._C._CudaEventBase
        with stepwatch.Run("run", sinks=[]) as run:
            run.step(loss=loss)
        assert run.last["loss/global"] == 2
    """)
