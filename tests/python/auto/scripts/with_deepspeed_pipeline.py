"""DeepSpeed's pipeline engine, with a stage on each of two ranks."""

import deepspeed_on_cpu  # noqa: F401

# isort: split
import deepspeed
import torch
from trainer_parts import TinyLM, Truth, batches, cross_entropy

deepspeed.init_distributed()
torch.manual_seed(0)
layers = list(TinyLM().children())
model = deepspeed.PipelineModule(layers, 2, loss_fn=cross_entropy, partition_method="uniform")
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(model.parameters(), lr=0.01),
    config={"train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 3},
)
truth = Truth()
loader = ((rows, rows.roll(1, 1)) for rows in batches(0).split(2))
for step in range(1, 7):
    truth.step(step, engine.train_batch(loader).item(), 0.01)
    if step % 3 == 0:
        truth.evaluations.append(engine.eval_batch(loader).item())
truth.save(model.parameters(), samples=engine.global_samples)
