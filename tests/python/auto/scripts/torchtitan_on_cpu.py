"""Importing this lets torchtitan, which is written for GPUs and a newer torch, train on the CPU."""

import collections
import importlib.machinery
import os
import sys
import types
from unittest import mock

import torch
import torch._dynamo
import torch._utils
import torch.distributed.fsdp
import torch.distributed.pipelining
import torch.nn.attention.varlen


class UnusedPackages:
    """GPU kernels and chat templates, which torchtitan imports and a small Llama never calls."""

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("triton", "attn_gym", "renderers"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return mock.MagicMock(__spec__=spec, __name__=spec.name, __path__=[])

    def exec_module(self, module):
        pass


def attention(query, key, value, *_, scale=None, **__):
    by_head = (each.transpose(0, 1).float() for each in (query, key, value))
    result = torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=True, scale=scale)
    return result.transpose(0, 1)


def without(function, *names):
    return lambda *arguments, **options: function(
        *arguments, **{name: value for name, value in options.items() if name not in names}
    )


fsdp = torch.distributed.fsdp
fsdp.MixedPrecisionPolicy = without(fsdp.MixedPrecisionPolicy, "param_dtype_override_fn")
fsdp.FSDPModule.set_gradient_divide_factor = lambda *_: None  # Gloo has no scaled sum.
torch.distributed.barrier = without(torch.distributed.barrier, "device_ids")
torch.distributed.set_timeout = lambda *_: None
os.environ["TORCHDYNAMO_DISABLE"] = "1"
torch.nn.attention.varlen.varlen_attn = attention
torch._utils._get_available_device_type = lambda: "cpu"
torch.cpu.get_device_name = lambda device: "cpu"
torch.cpu.get_device_properties = lambda device: types.SimpleNamespace(total_memory=2**30)
torch.cpu.memory_stats = lambda device: collections.defaultdict(int)
torch.cpu.reset_peak_memory_stats = torch.cpu.empty_cache = lambda: None
torch.distributed.pipelining.analyze_pipeline_activation_liveness = None
torch.distributed.pipelining.PipelineStageInfo = object
sys.meta_path.insert(0, UnusedPackages())
