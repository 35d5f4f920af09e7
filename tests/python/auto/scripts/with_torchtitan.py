"""torchtitan's own entry point, with a small Llama. Arguments: the last step, and options."""

import json
import os
import sys
from pathlib import Path

import torchtitan_on_cpu  # noqa: F401

# isort: split
import tokenizers
import torchtitan.train
from torchtitan.components import data
from torchtitan.components.checkpointer import CheckpointManager
from torchtitan.components.data.text_datasets import TextProcessor
from torchtitan.components.validator import Validator
from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.models.llama3.model import Llama3Model
from torchtitan.observability import structured_logger
from torchtitan.observability.metrics import MetricsProcessor
from torchtitan.trainer import Trainer
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel
from trainer_parts import RANK, Truth, batches

steps, options = int(sys.argv[1]), sys.argv[2:]
ranks = int(os.environ["WORLD_SIZE"])
truth, totals = Truth(), {}


def write_assets():
    """Documents of several lengths, so that ranks differ in their padding."""
    assets = Path(f"assets-{RANK}")
    assets.mkdir(exist_ok=True)
    words = [*map(str, range(16)), "<s>", "</s>"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: number for number, word in enumerate(words)}, "0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(assets / "tokenizer.json"))
    (assets / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    texts = (" ".join(map(str, row * (1 + row[0] % 3))) for row in batches(0).tolist())
    (assets / "data.json").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    return assets


def small():
    tensor_ranks = ranks if "tensor_parallel" in options else 1
    layout = ParallelismConfig(tensor_parallel_degree=tensor_ranks)
    config, assets = llama3_debugmodel(32, parallelism=layout), write_assets()
    source = data.HuggingFaceRandomAccessSource.Config(
        path="json", split="train", load_dataset_kwargs={"data_files": str(assets / "data.json")}
    )
    texts = data.SingleDatasetConfig(source=source, processor=TextProcessor.Config())
    config.dataloader.dataset = data.FirstFitPackingConfig(dataset=texts)
    config.hf_assets_path, config.dump_folder = str(assets), "out"
    config.model.layers, config.model.local_compile_regions = config.model.layers[:1], []
    config.activation_remat, config.debug.seed = None, 1
    config.checkpointer = CheckpointManager.Config(interval=3, last_save_model_only=False)
    config.validator = Validator.Config(freq=3, steps=1, dataloader=config.dataloader)
    config.training.steps, config.training.disable_cuda_graphs = steps, True
    config.training.num_tokens_per_microbatch_per_dp_rank = 64
    config.training.num_tokens_per_train_step = 2 * 64 * ranks // tensor_ranks
    return config


def listen(owner, name, listener):
    original = getattr(owner, name)

    def heard(*arguments, **named):
        listener(*arguments, **named)
        return original(*arguments, **named)

    heard.__wrapped__ = original
    setattr(owner, name, heard)


def on_log(_metrics, step, loss, *_, extra_metrics):
    truth.step(step, loss, extra_metrics["lr/AdamW"])
    totals["tokens"] = extra_metrics["n_tokens_seen"]


def on_close(trainer):
    truth.checkpoints = sum(step["step"] % 3 == 0 for step in truth.steps)
    truth.save(trainer.engine.model_parts[0].parameters(), **totals)


listen(MetricsProcessor, "log", on_log)
listen(MetricsProcessor, "log_validation", lambda _, loss, step: truth.evaluations.append(loss))
listen(Trainer, "close", on_close)
# This torch's FSDP cannot take torchtitan's meshes, so each replica learns by itself.
Llama3Model._apply_fsdp = lambda *_, **__: None
if "changed" in options:  # A version that no longer traces its count of loss tokens.
    torchtitan.trainer.sl = type(sys)("logger")
    vars(torchtitan.trainer.sl).update(vars(structured_logger), log_trace_scalar=lambda _: None)
sys.argv[1:] = ["--module", "__main__", "--config", "small"]
torchtitan.train.main()
