"""The callback with the real transformers Trainer."""

import json
import math
import pickle

import pytest
import torch
import transformers
from helpers.launch import launch, torchrun
from helpers.tiny_training import (
    Examples,
    check_four_steps,
    check_resumed,
    example,
    intervals,
    same_weights,
    tiny,
    true_loss,
)

import stepwatch
import stepwatch.transformers

pytestmark = pytest.mark.filterwarnings("ignore")
PAIRS = [[0, 1], [2, 3], [4, 5], [6, 7]]


def hf_train(
    tmp_path,
    clock,
    options,
    model,
    checkpoint=None,
    eval_dataset=None,
    copies=None,
    base=transformers.Trainer,
    parts=None,
    **arguments,
):
    class Trainer(base):
        def save_model(self, *args, **kwargs):
            clock.advance(100)
            super().save_model(*args, **kwargs)
            if copies is not None:
                copies.append(pickle.loads(pickle.dumps(self.model)))

        def _get_train_sampler(self, *_):
            return range(8)

    defaults = {
        "eval_strategy": "steps",
        "eval_steps": 2,
        "save_steps": 2,
        "logging_steps": 1,
        "gradient_accumulation_steps": 2,
        "learning_rate": 1e-12,
    }
    settings = transformers.TrainingArguments(
        tmp_path,
        per_device_train_batch_size=1,
        num_train_epochs=1,
        lr_scheduler_type="constant",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        **defaults | arguments,
    )
    trainer = Trainer(
        model,
        settings,
        train_dataset=Examples(clock),
        eval_dataset=eval_dataset or Examples(clock, 1, 50),
        callbacks=[stepwatch.transformers.StepwatchCallback(tmp_path, **options)]
        if options
        else [],
        **parts or {},
    )
    trainer.train(checkpoint)
    assert not model._forward_pre_hooks and "training_step" not in vars(trainer)
    return trainer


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


@pytest.mark.skipif(transformers.__version__ < "4.48", reason="it has no save_strategy='best'")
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


def test_logs_config_and_flops_arrive_and_the_weights_are_unchanged(
    tmp_path, clock, records, told, options
):
    infos = []
    options["sinks"].append(
        type("Sink", (), {"open": lambda _, i: infos.append(i), "write": len})()
    )
    parts = {"compute_metrics": lambda _: {"decode_runtime": 1, "accuracy": 0.25}}
    chosen = {"parts": parts, "learning_rate": 0.01, "hub_token": "hush"}
    bare = hf_train(tmp_path / "bare", clock, None, tiny(), **chosen)
    trainer = hf_train(tmp_path / "run", clock, options, tiny(), **chosen)
    assert same_weights(trainer.model, bare.model)
    assert told == []
    curves = {key: values for key, (_, values) in stepwatch.load(tmp_path / "run").items()}
    logs = [log for log in bare.state.log_history if "grad_norm" in log]
    for name in ("grad_norm", "learning_rate", "epoch"):
        assert curves[f"{name}/global"] == pytest.approx([log[name] for log in logs])
    assert curves["eval/accuracy/global"] == [0.25, 0.25]
    assert len(records) == 4 + 2
    config = infos[0].config
    assert (config["learning_rate"], config["model"]["hidden_size"]) == (0.01, 8)
    assert "hush" not in json.dumps(config)

    # Four matrices in attention, three in the MLP, three norms and the head; 64 positions in all.
    weights = 7 * 8 * 8 + 3 * 8 + 8 * 16
    assert curves["flops/total"][-1] == (6 * weights + 12 * 8 * 8) * 64
    assert [note for note in stepwatch.report(tmp_path / "run")["notes"] if "are estimated" in note]


def test_the_users_own_flops_are_no_estimate(tmp_path, clock, records, options):
    hf_train(tmp_path, clock, options | {"flops_per_token": 5, "peak_flops": 1e6}, tiny())
    assert intervals(records)[-1]["flops/total"] == 5 * 64
    assert not [note for note in stepwatch.report(tmp_path)["notes"] if "estimated" in note]


class DropsTheItems(transformers.LlamaForCausalLM):
    def forward(self, input_ids, attention_mask=None, labels=None, **kwargs):
        return super().forward(input_ids=input_ids, attention_mask=attention_mask, labels=labels)


class PassesThemOn(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = tiny()

    def forward(self, input_ids, attention_mask=None, labels=None, **kwargs):
        return self.inner(input_ids, attention_mask, labels=labels, **kwargs)


def token_losses(logits, labels, **options):
    return torch.nn.functional.cross_entropy(logits[0, :-1], labels[0, 1:], **options)


def by_items(output, labels, num_items_in_batch):
    return token_losses(output.logits, labels, reduction="sum") / num_items_in_batch


def by_their_inverse(output, labels, num_items_in_batch):
    return token_losses(output.logits, labels, reduction="sum") * (1 / num_items_in_batch)


def smoothed(indices):
    parts = [example(index) for index in indices]
    model = tiny()
    logits = [model(p["input_ids"][None], p["attention_mask"][None]).logits for p in parts]
    sums = [
        token_losses(each, part["labels"][None], reduction="sum", label_smoothing=0.2)
        for each, part in zip(logits, parts, strict=True)
    ]
    return pytest.approx(
        sum(sums).item() / sum(p["attention_mask"].sum().item() - 1 for p in parts), rel=1e-5
    )


@pytest.mark.parametrize(
    ("make", "arguments", "right"),
    [
        (lambda: tiny(DropsTheItems), {}, true_loss),
        (PassesThemOn, {}, true_loss),
        (tiny, {"parts": {"compute_loss_func": by_items}}, true_loss),
        (tiny, {"parts": {"compute_loss_func": by_their_inverse}}, true_loss),
        (tiny, {"label_smoothing_factor": 0.2}, smoothed),
        (tiny, {"torch_compile": True, "torch_compile_backend": "aot_eager"}, true_loss),
    ],
    ids=[
        "drops_the_items",
        "wrapper",
        "own_function",
        "own_inverse",
        "label_smoothing",
        "compiled",
    ],
)
@pytest.mark.parametrize("steps", [PAIRS, [[0, 1, 2], [3, 4, 5], [6, 7]]], ids=["2", "3"])
def test_the_loss_is_the_mean_that_is_trained(
    tmp_path, clock, records, told, options, make, arguments, right, steps
):
    if len(steps) == 3 and "torch_compile" in arguments:
        arguments = {}
    quiet = {"eval_strategy": "no", "save_strategy": "no", "max_steps": len(steps)}
    accumulation = len(steps[0])
    hf_train(
        tmp_path,
        clock,
        options,
        make(),
        gradient_accumulation_steps=accumulation,
        **quiet | arguments,
    )
    assert [r["loss/global"] for r in intervals(records)] == [right(step) for step in steps]
    assert told == []


class Pairs(transformers.Trainer):
    """As in DPO: two passes, and a loss of its own, which is ln 2 whatever the model says."""

    def _prepare_inputs(self, inputs):
        return inputs

    def get_batch_samples(self, *arguments):
        batches, _ = super().get_batch_samples(*arguments)
        return [{"good": b["input_ids"], "bad": b["input_ids"][:, :5]} for b in batches], None

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        good, bad = (model(ids, labels=ids).loss for ids in inputs.values())
        self.log({"margin": 3.0, "own_runtime": 1})
        return -torch.nn.functional.logsigmoid(bad - bad.detach() - good + good.detach())


def test_an_own_loss_over_pairs(tmp_path, clock, records, told, options):
    hf_train(tmp_path, clock, options, tiny(), base=Pairs, eval_strategy="no")
    found = [
        [r[f"{k}/global"] for k in ("loss", "tokens", "samples", "margin")]
        for r in intervals(records)
    ]
    assert found == [pytest.approx([math.log(2), 26, 2, 3])] * 4
    assert told == []


class ByBatchSize(transformers.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return (0 * model(**inputs).logits[0, :2, 0] + 3).sum() / 2


class ByAccumulation(transformers.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return (0 * model(**inputs).logits + 3).mean() / self.args.gradient_accumulation_steps


@pytest.mark.parametrize("base", [ByBatchSize, ByAccumulation])
def test_only_a_division_for_accumulation_is_undone(tmp_path, clock, records, options, base):
    hf_train(tmp_path, clock, options, tiny(), base=base, eval_strategy="no")
    assert [r["loss/global"] for r in intervals(records)] == [3] * 4


class OwnBackward(transformers.Trainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        (loss := model(**inputs).loss).backward()
        return loss.detach()


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(context, logits):
        context.shape = logits.shape
        return logits.mean()

    @staticmethod
    def backward(context, gradient):
        return gradient.expand(context.shape)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"base": OwnBackward}, "calls accelerator.backward 0 times"),
        ({"parts": {"compute_loss_func": lambda out, *_, **__: Fused.apply(out.logits)}}, "fused"),
    ],
)
def test_a_loss_that_cannot_be_known_is_left_out_with_one_warning(
    tmp_path, clock, records, told, options, arguments, cause
):
    hf_train(tmp_path, clock, options, tiny(), eval_strategy="no", **arguments)
    assert [(r.get("loss/global"), r["samples/global"]) for r in intervals(records)] == [
        (None, 2)
    ] * 4
    assert [cause in each for each in told] == [True]


def test_logs_by_epoch_have_the_same_keys(tmp_path, clock, records, options):
    quiet = {"eval_strategy": "no", "save_strategy": "no"}
    hf_train(tmp_path, clock, options, tiny(), logging_strategy="epoch", **quiet)
    assert [(r["step"], "grad_norm/global" in r) for r in records] == [
        (n, n == 4) for n in (1, 2, 3, 4)
    ]


@pytest.mark.slow
def test_two_ranks_pool_the_loss_however_the_trainer_shares_the_items(tmp_path, torch_python):
    (tmp_path / "job.py").write_text("""
import sys, transformers
from helpers.tiny_training import example, tiny
from stepwatch.transformers import StepwatchCallback
from trainers.test_transformers import DropsTheItems

for averaged in (True, False):
    for kind in (transformers.LlamaForCausalLM, DropsTheItems):
        place = f"{sys.argv[1]}/{averaged}{kind.__name__}"
        arguments = transformers.TrainingArguments(
            place, per_device_train_batch_size=2, gradient_accumulation_steps=2, max_steps=1,
            use_cpu=True, report_to=[], save_strategy="no", average_tokens_across_devices=averaged,
        )
        data = [example(index) for index in range(8)]
        callbacks = [StepwatchCallback(place)]
        transformers.Trainer(tiny(kind), arguments, train_dataset=data, callbacks=callbacks).train()
""")
    assert "stepwatch:" not in launch(torchrun(torch_python, 2), 2, tmp_path / "job.py", tmp_path)
    losses = [stepwatch.load(path.parent)["loss/global"][1] for path in tmp_path.glob("*/journal")]
    assert losses == [[true_loss(range(8))]] * 4
