"""Megatron Core's schedules, in a loop like Megatron-LM's or in the script's own.

Arguments: "lm" or "core", the last step, and options.
"""

import functools
import os
import sys

import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.enums import ModelType
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from trainer_parts import RANK, TinyLM, Truth, batches, cross_entropy, stand_in

loop, steps, options = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
MICRO_BATCHES = 2


def on_cpu(function):
    return lambda *arguments, **named: function(*arguments, **named | {"device": "cpu"})


torch.zeros, torch.empty = on_cpu(torch.zeros), on_cpu(torch.empty)
torch.cuda.current_device = torch.cuda.synchronize = lambda: None
dist.init_process_group("gloo")
layout = {f"{kind}_model_parallel_size": 1 + (kind in options) for kind in ("tensor", "pipeline")}
parallel_state.initialize_model_parallel(**layout)
is_first, is_last = (
    parallel_state.is_pipeline_first_stage(),
    parallel_state.is_pipeline_last_stage(),
)


class Stage(TinyLM):
    model_type = ModelType.encoder_or_decoder
    config = TransformerConfig(
        num_layers=2,
        hidden_size=8,
        num_attention_heads=2,
        pipeline_dtype=torch.float32,
        deallocate_pipeline_outputs=True,
        calculate_per_token_loss="per_token" in options,
        grad_scale_func=lambda loss: loss * 64,
        **layout,
    )

    def set_input_tensor(self, tensors):
        self.received = tensors[0]

    def forward(self, input_ids):
        hidden = self.embedding(input_ids.T) if is_first else self.received
        return cross_entropy(self.head(hidden), input_ids.T) if is_last else hidden


def summed(tokens, mean):
    return mean * tokens, torch.tensor(tokens, dtype=torch.int), {"lm loss": mean.detach()}


def forward_step(loader, model):
    input_ids = next(loader)
    return model(input_ids), functools.partial(summed, input_ids.numel())


def passes(forward_only):
    reports = get_forward_backward_func()(
        forward_step_func=forward_step,
        data_iterator=loader,
        model=model,
        num_microbatches=MICRO_BATCHES,
        seq_length=8,
        micro_batch_size=2,
        forward_only=forward_only,
    )
    return {"lm loss": sum(each["lm loss"] for each in reports) / len(reports)} if reports else {}


torch.manual_seed(0)
model, truth = Stage(), Truth()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
replica, replicas = (
    parallel_state.get_data_parallel_rank(),
    parallel_state.get_data_parallel_world_size(),
)
loader = iter(torch.utils.data.DataLoader(batches(replica), batch_size=2))
if loop == "core":
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        losses = passes(forward_only=False)
        optimizer.step()
        truth.step(step, losses["lm loss"].item() if losses else None, 0.01)
else:
    stand_in("like_megatron_lm.py", "megatron.training.training")
    from megatron.training import training

    sizes = {"micro_batches": MICRO_BATCHES, "micro_batch_size": 2, "seq_length": 8}
    ranks = {"world_size": dist.get_world_size(), "data_parallel_size": replicas}
    vars(training.args).update(train_iters=steps, **sizes, **ranks)
    if os.path.exists(f"checkpoint-{RANK}.pt"):
        training.args.iteration, weights, moments = torch.load(f"checkpoint-{RANK}.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    if "changed" in options:
        del training.get_current_running_global_batch_size
    training.train(passes, model, optimizer, truth)
samples = steps * MICRO_BATCHES * 2 * replicas
counts = (
    {} if loop == "core" and "pipeline" in options else {"samples": samples, "tokens": samples * 8}
)
truth.save(model.parameters(), **counts)
