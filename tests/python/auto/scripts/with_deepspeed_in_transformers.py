"""The transformers Trainer, which drives DeepSpeed's engine."""

import deepspeed_on_cpu  # noqa: F401

# isort: split
import transformers
from trainer_parts import Truth, batches

sizes = {"train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto"}
arguments = transformers.TrainingArguments(
    "out",
    per_device_train_batch_size=2,
    gradient_accumulation_steps=3,
    max_steps=6,
    logging_steps=1,
    optim="adamw_torch",
    save_strategy="no",
    report_to=[],
    deepspeed=sizes | {"zero_optimization": {"stage": 2, "reduce_bucket_size": 10_000}},
)
examples = [{"input_ids": row, "labels": [-100, *row[1:]]} for row in batches(0).tolist()]
shape = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
model = transformers.GPT2LMHeadModel(shape)
trainer = transformers.Trainer(model, arguments, train_dataset=examples)
trainer.train()
truth = Truth()
for row in trainer.state.log_history[:-1]:
    truth.step(row["step"], row["loss"], row["learning_rate"])
samples = trainer.model_wrapped.global_samples  # Only DeepSpeed's engine has this.
truth.save(trainer.model.parameters(), samples=samples, tokens=samples * 8)
