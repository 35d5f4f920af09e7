"""Accelerate on DeepSpeed's engine, for an epoch whose last step has fewer micro-batches."""

import deepspeed_on_cpu  # noqa: F401

# isort: split
import accelerate
import torch
from trainer_parts import TinyLM, Truth, batches

plugin = accelerate.DeepSpeedPlugin(zero_stage=2, gradient_accumulation_steps=3)
plugin.deepspeed_config["zero_optimization"]["reduce_bucket_size"] = 10_000
accelerator = accelerate.Accelerator(gradient_accumulation_steps=3, deepspeed_plugin=plugin)
model = TinyLM()
engine, _, loader = accelerator.prepare(
    model,
    torch.optim.AdamW(model.parameters(), lr=0.01),
    torch.utils.data.DataLoader(batches(0)[:22], batch_size=2),
)
truth, losses = Truth(), []
for batch in loader:
    with accelerator.accumulate(engine):
        loss = engine(batch)
        accelerator.backward(loss)
    losses.append(loss.item())
    if accelerator.sync_gradients:
        truth.step(engine.global_steps, sum(losses) / len(losses), 0.01)
        losses.clear()
truth.save(model.parameters(), samples=22, tokens=22 * 8)
