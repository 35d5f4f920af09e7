"""Telemetry for model-training loops: true step time, throughput, loss, and where the time went."""

from ._core import Phase, peak_flops, transformer_flops_per_token
from ._core import version as __version__
from ._load import load
from ._run import Run
from ._sinks import RunInfo, Sink
from ._tokens import bytes_per_token, nats_and_bytes
from ._wandb import WandbSink

__all__ = [
    "Phase",
    "Run",
    "RunInfo",
    "Sink",
    "WandbSink",
    "__version__",
    "bytes_per_token",
    "load",
    "nats_and_bytes",
    "peak_flops",
    "transformer_flops_per_token",
]
