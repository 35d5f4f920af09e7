"""Each trainer's callback with the real trainer, on the scripted clock.

A fetch takes 1 s, a forward pass 2 s, a validation batch 50 s and a checkpoint 100 s. A step is two
micro-batches with unequal numbers of tokens.
"""

import json
import pickle
from collections.abc import Iterator

import lightning
import pytest
import torch
import torchtnt.framework as tnt
import transformers
from torch.utils.data import DataLoader
from torchtnt.framework.callbacks.dcp_saver import DistributedCheckpointSaver

import stepwatch
import stepwatch.lightning
import stepwatch.torchtnt
import stepwatch.transformers

LENGTHS = [3, 8, 4, 7, 5, 8, 2, 6]


def example(index):
    real = torch.arange(8) < LENGTHS[index]
    ids = (torch.arange(8) * (index + 1)) % 16
    return {"input_ids": ids, "attention_mask": real.long(), "labels": ids.where(real, -100)}


class Examples(torch.utils.data.Dataset):
    def __init__(self, clock, size=8, seconds=1):
        self.clock, self.size, self.seconds = clock, size, seconds

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.clock.advance(self.seconds)
        return example(index)


def tiny(kind=transformers.LlamaForCausalLM, clock=None):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    config = kind.config_class(
        vocab_size=16, num_hidden_layers=1, initializer_range=0.5, **sizes, **dropout
    )
    model = kind(config)
    if clock:
        embeddings = model.get_input_embeddings()
        embeddings.register_forward_pre_hook(lambda m, _: clock.advance(2 * m.training))
    return model


def true_loss(indices, kind=transformers.LlamaForCausalLM):
    """Of those examples as one batch. The learning rate is too small to change the model."""
    batch = torch.utils.data.default_collate([example(index) for index in indices])
    return pytest.approx(tiny(kind)(**batch).loss.item(), rel=1e-5)


@pytest.fixture
def options(clock, records):
    return {"sinks": [records.append], "log_every": 1, "untimed_steps": 0, "_clock": clock}


def intervals(records):
    return [record for record in records if "phase" not in record]


def check_four_steps(records, callback_dir):
    steps = intervals(records)
    assert [r["step"] for r in steps] == [1, 2, 3, 4]
    assert [r["loss/global"] for r in steps] == [true_loss([i, i + 1]) for i in (0, 2, 4, 6)]
    assert [r["tokens/global"] for r in steps] == [11, 11, 13, 8]
    assert [(r["samples/global"], r["lr/global"]) for r in steps] == [(2, 1e-12)] * 4
    assert sum(r["step_s/global"] for r in steps) == pytest.approx(24)
    assert steps[1]["data_wait_s/global"] == pytest.approx(2)
    assert steps[2]["phase_s/checkpoint/global"] == pytest.approx(100)
    assert steps[2]["phase_s/eval/global"] == pytest.approx(50)
    assert stepwatch.load(callback_dir)["eval/loss/global"] == ([2, 4], [true_loss([0])] * 2)


def check_resumed(records):
    """In a new directory, so the totals can have come only from the checkpoint."""
    steps = intervals(records)
    assert [r["step"] for r in steps] == [3, 4]
    assert steps[-1]["tokens/total"] == 22 + sum(r["tokens/global"] for r in steps)
    assert steps[-1]["samples/global"] == 2


class Module(lightning.LightningModule):
    def __init__(self, clock=None):
        super().__init__()
        self.model = tiny(clock=clock)
        self.clock = clock

    def training_step(self, batch):
        return self.model(**batch).loss

    validation_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-12)

    def on_save_checkpoint(self, checkpoint):
        self.clock.advance(100)


def lightning_trainer(callbacks, **options):
    return lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        accumulate_grad_batches=2,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=callbacks,
        **options,
    )


@pytest.mark.filterwarnings("ignore")
def test_lightning(tmp_path, clock, records, options):
    def fit(name, checkpoint=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path / name, "{step}", every_n_train_steps=2, save_top_k=-1
        )
        callback = stepwatch.lightning.StepwatchCallback(tmp_path / name, **options)
        trainer = lightning_trainer([saver, callback], val_check_interval=4)
        loaders = DataLoader(Examples(clock)), DataLoader(Examples(clock, 1, 50))
        trainer.fit(Module(clock), *loaders, ckpt_path=checkpoint)
        assert callback.run is None and "start" not in vars(trainer.profiler)
        assert callback.state_dict()["step"] == 4

    fit("first")
    check_four_steps(records, tmp_path / "first")
    records.clear()
    fit("second", tmp_path / "first/step=2.ckpt")
    check_resumed(records)


@pytest.mark.filterwarnings("ignore")
def test_count_and_several_validation_sets(tmp_path, clock, records, options):
    def count(batch):
        return {"bytes": 3, "tokens": None, "loss_tokens": None}

    callback = stepwatch.lightning.StepwatchCallback(tmp_path, count=count, **options)
    sets = [DataLoader(Examples(clock, size)) for size in (1, 2)]

    class Several(Module):
        def validation_step(self, batch, batch_idx, dataloader_idx):
            return {"loss": torch.tensor(dataloader_idx + 1.0)}

    trainer = lightning_trainer([callback], enable_checkpointing=False)
    trainer.fit(Several(), DataLoader(Examples(clock, 3)), sets)
    assert [r["bytes/global"] for r in intervals(records)] == [6, 3]
    assert intervals(records)[-1]["loss/global"] == true_loss([2])  # A short last step.
    assert "tokens/global" not in records[0]
    curves = stepwatch.load(tmp_path)
    assert [curves[f"eval/{n}/loss/global"][1] for n in (0, 1)] == [[1], [2]]


def test_a_wrong_option_is_refused_before_training(tmp_path):
    with pytest.raises(TypeError, match="log_evry"):
        stepwatch.lightning.StepwatchCallback(tmp_path, log_evry=1)


def test_a_batchs_values_are_worked_out_without_reading_the_device(tmp_path):
    # Any read of a meta tensor raises.
    batch = {name: tensor[None].to("meta") for name, tensor in example(0).items()}
    counts = stepwatch.lightning.StepwatchCallback(tmp_path)._counts(batch)
    loss = stepwatch._trainers.callback.loss_of({"loss": torch.empty((), device="meta")}, 2)
    assert counts["tokens"].is_meta and counts["loss_tokens"].is_meta and loss.is_meta


def test_lightning_on_two_ranks(script, tmp_path):
    done = script("""
        import lightning, torch
        from stepwatch.lightning import StepwatchCallback

        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.zeros(()))

            def training_step(self, batch):
                return batch.mean() + 0 * self.weight

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        def fit(epochs, directory, checkpoint=None):
            lightning.Trainer(
                accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=epochs, logger=False,
                accumulate_grad_batches=2, enable_progress_bar=False, use_distributed_sampler=True,
                callbacks=[StepwatchCallback(directory, count=lambda _: {"tokens": 5})],
            ).fit(Module(), torch.utils.data.DataLoader(torch.arange(4.0)), ckpt_path=checkpoint)

        fit(1, "first")
        fit(2, "second", "checkpoints/epoch=0-step=1.ckpt")
    """)
    assert "stepwatch:" not in done.stderr
    lines = (tmp_path / "second/metrics.jsonl").read_text().splitlines()
    (record,) = intervals(map(json.loads, lines))
    # The interval that was open at the checkpoint goes on, so it has both steps.
    assert (record["step"], record["ranks"], record["samples/global"]) == (2, 2, 8)
    assert record["loss/global"] == 1.5
    assert record["tokens/total"] == 40


def hf_train(
    tmp_path, clock, options, model, checkpoint=None, eval_dataset=None, copies=None, **arguments
):
    class Trainer(transformers.Trainer):
        def save_model(self, *args, **kwargs):
            clock.advance(100)
            super().save_model(*args, **kwargs)
            if copies is not None:
                copies.append(pickle.loads(pickle.dumps(self.model)))

        def _get_train_sampler(self, *_):
            return range(8)

    defaults = {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 2, "logging_steps": 1}
    settings = transformers.TrainingArguments(
        tmp_path,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        num_train_epochs=1,
        learning_rate=1e-12,
        lr_scheduler_type="constant",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        **defaults | arguments,
    )
    Trainer(
        model,
        settings,
        train_dataset=Examples(clock),
        eval_dataset=eval_dataset or Examples(clock, 1, 50),
        callbacks=[stepwatch.transformers.StepwatchCallback(tmp_path, **options)],
    ).train(checkpoint)
    assert not model._forward_hooks and "_loss_function" not in vars(model)


def test_transformers(tmp_path, clock, records, options):
    hf_train(tmp_path / "first", clock, options, tiny(clock=clock))
    check_four_steps(records, tmp_path / "first")
    records.clear()
    checkpoint = str(tmp_path / "first/checkpoint-2")
    copies = []
    hf_train(tmp_path / "second", clock, options, tiny(), checkpoint, copies=copies)
    check_resumed(records)
    batch = torch.utils.data.default_collate([example(0)])
    assert copies[0](**batch).loss.item() == true_loss([0])


def test_transformers_with_a_mean_loss_named_sets_and_the_best_checkpoint(
    tmp_path, clock, records, options
):
    kind = transformers.BertForMaskedLM
    sets = {"a": Examples(clock, 1), "b": Examples(clock, 2)}
    best = {"save_strategy": "best", "metric_for_best_model": "b_loss"}
    hf_train(tmp_path, clock, options, tiny(kind), eval_dataset=sets, **best)
    steps = intervals(records)
    assert [r["loss/global"] for r in steps] == [true_loss([i, i + 1], kind) for i in (0, 2, 4, 6)]
    assert steps[2]["phase_s/checkpoint/global"] == pytest.approx(100)
    curves = stepwatch.load(tmp_path)
    assert curves["eval/b/loss/global"] == ([2, 4], [true_loss([0, 1], kind)] * 2)


class Unit(tnt.AutoUnit):
    def __init__(self, clock):
        super().__init__(
            module=tiny(clock=clock), gradient_accumulation_steps=2, device=torch.device("cpu")
        )

    def compute_loss(self, state, data):
        return self.module(**data).loss, None

    def configure_optimizers_and_lr_scheduler(self, module):
        return torch.optim.SGD(module.parameters(), lr=1e-12), None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("order", [1, -1], ids=["before the saver", "after the saver"])
def test_torchtnt(tmp_path, clock, records, options, order):
    class Saver(DistributedCheckpointSaver):
        def _checkpoint_impl(self, *args, **kwargs):
            saved = super()._checkpoint_impl(*args, **kwargs)
            clock.advance(100)
            return saved

    def fit(name, checkpoint=None, restores_callback=True):
        unit = Unit(clock)
        callback = stepwatch.torchtnt.StepwatchCallback(tmp_path / name, **options)
        saver = Saver(str(tmp_path / name / "saved"), save_every_n_train_steps=4)
        if checkpoint:
            if restores_callback:
                unit.stepwatch = callback
            Saver.restore(str(checkpoint), unit)
        loaders = DataLoader(Examples(clock)), DataLoader(Examples(clock, 1, 50))
        limits = {"max_steps": 8, "evaluate_every_n_steps": 4, "evaluate_every_n_epochs": None}
        tnt.fit(unit, *loaders, callbacks=[callback, saver][::order], **limits)

    fit("first")
    check_four_steps(records, tmp_path / "first")
    (checkpoint,) = tmp_path.glob("first/saved/*train_step_4*")
    for name, restores_callback in (("second", True), ("first", False)):
        records.clear()
        fit(name, checkpoint, restores_callback)
        check_resumed(records)


def test_torchtnt_with_a_step_that_fetches_for_itself(tmp_path, clock, records, options):
    class Plain(tnt.TrainUnit):
        def train_step(self, state: tnt.State, data: Iterator[dict]):
            return float(next(data)["attention_mask"].sum())

    callback = stepwatch.torchtnt.StepwatchCallback(tmp_path, **options)
    tnt.train(Plain(), DataLoader(Examples(clock, 2)), max_epochs=1, callbacks=[callback])
    assert [(r["loss/global"], r["data_wait_s/global"]) for r in records] == [(3, 1), (8, 1)]
