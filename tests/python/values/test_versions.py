"""Releases older than the oldest supported, and private calls that a release lacks."""

import re
from pathlib import Path

import pytest

from stepwatch._versions import OLDEST

ROOT = Path(__file__).parents[3]


def test_the_stated_releases_are_those_that_are_tested_and_documented():
    pins = "".join(path.read_text() for path in ROOT.glob("requirements/oldest*.txt"))
    page = (ROOT / "docs/building.md").read_text()
    for name, version in OLDEST.items():
        assert f"\n{name}=={version}\n" in pins
        assert re.search(rf"^\| `{name}` \| {re.escape(version)} \|", page, re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "version", "warned"),
    [
        ("torch", "2.4.1+cu121", True),
        ("torch", "2.5.1", False),
        ("torch", "2.10.0a0+git1234", False),
        ("jax", "0.4.9", True),
        ("jax", "unknown", False),
    ],
)
def test_an_older_framework_gets_one_message_when_the_run_opens(
    open_run, monkeypatch, name, version, warned
):
    module = __import__(name)
    monkeypatch.setattr(module, "__version__", type(module.__version__)(version))
    warnings = []
    run = open_run(on_warning=warnings.append)
    run.flush()
    expected = [f"{name} {version} is older than {OLDEST[name]}"] if warned else []
    assert [message.partition(",")[0] for message in warnings] == expected
    run.step(loss=2)
    run.close()
    assert (len(warnings), run.last["loss/global"]) == (len(expected), 2)


@pytest.mark.parametrize(
    ("removal", "value"),
    [
        ("import torch._dynamo; del torch._dynamo.callback_handler", "torch.ones(())"),
        ("import torch._dynamo; del torch._C._dynamo.eval_frame.set_eval_frame", "torch.ones(())"),
        ("import jax; x = jax.numpy.ones(()); del jax._src.distributed", "x"),
        ("import jax; x = jax.numpy.ones(()); del jax._src.xla_bridge", "x"),
    ],
)
def test_a_missing_private_call_does_not_cost_the_values(script, removal, value):
    script(f"""
        {removal}
        import stepwatch
        with stepwatch.Run("run", sinks=[]) as run:
            run.step(loss={value})
            run.step(loss={value}, wait={value})
        assert run.last["loss/global"] == 1
    """)


def test_a_torch_store_that_cannot_be_cloned_gets_a_new_connection(script):
    script("""
        import torch.distributed as dist
        from stepwatch._exchange.torch import StoreExchange
        del dist.Store.clone
        store = dist.PrefixStore("job", dist.TCPStore("127.0.0.1", 0, is_master=True))
        first, second = (StoreExchange(store, "run/", rank, 2) for rank in (0, 1))
        second.post(b"hello")
        assert first.fetch() == [b"hello"]
    """)
