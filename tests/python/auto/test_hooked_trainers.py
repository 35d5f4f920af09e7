"""Trainers that get their callback from `stepwatch run`."""

import pytest

LIGHTNING = """
    import lightning
    from lightning.pytorch.tuner import Tuner

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.lr = torch.nn.Linear(4, 1), 0.01

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.lr)

    data = torch.utils.data.DataLoader(torch.ones(200, 4), 2)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_steps=20, **quiet)
    Tuner(trainer).lr_find(Module(), data, max_lr=1e9, num_training=30)
    trainer.fit(Module(), data)
    assert "Stepwatch" not in repr(trainer.callbacks)
    trainer.save_checkpoint("saved.ckpt")
    assert torch.load("saved.ckpt")["callbacks"] == {}
    lightning.Trainer(max_steps=30, **quiet).fit(Module(), data, ckpt_path="saved.ckpt")
    train(5)
"""


def test_a_search_for_the_rate_is_left_out_and_a_resume_and_a_plain_loop_are_kept(record):
    _, report = record(LIGHTNING)
    assert (report["steps"], report["totals"]["samples"]) == (35, 70)
    assert not {"nonfinite", "divergence"} & {each["kind"] for each in report["findings"]}


@pytest.mark.slow
def test_two_trainers_in_turn_are_both_kept_and_leave_nothing_in_the_model(record):
    source = """
        import transformers
        from helpers.tiny_training import example, tiny

        class Look(transformers.TrainerCallback):
            def on_step_end(self, args, state, control, model, **_):
                assert not model._forward_pre_hooks and "stepwatch" not in state.stateful_callbacks

        arguments = transformers.TrainingArguments(
            "out", per_device_train_batch_size=2, use_cpu=True, report_to=[], save_steps=5
        )
        for _ in range(2):
            data = [example(i) for i in range(8)]
            transformers.Trainer(tiny(), arguments, train_dataset=data, callbacks=[Look]).train()
    """
    _, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (24, 48)
    assert "2 trainings" in " ".join(report["notes"])
