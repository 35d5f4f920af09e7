"""What `stepwatch run` makes of torch loops that are unusual, or go wrong."""

import json

import pytest
from helpers.command_line import command
from helpers.launch import torchrun

import stepwatch


def steps_of(directory):
    return [
        json.loads(row) for row in command("export", directory, "--format", "jsonl").splitlines()
    ]


def test_a_model_can_still_be_scripted_traced_exported_and_copied(record):
    source = """
        import copy, pickle, torch.fx

        def convert():
            inputs = torch.ones(2, 4)
            for made in (
                torch.jit.script(model), torch.jit.trace(model, inputs), copy.deepcopy(model),
                torch.fx.symbolic_trace(model), torch.export.export(model, (inputs,)).module(),
            ):
                assert torch.equal(made(inputs), model(inputs))
            assert b"stepwatch" not in pickle.dumps([model, torch.save])

        for _ in range(2):
            with torch.no_grad():
                convert()
            train()
    """
    done, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (60, 120), done.stderr


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        (
            "train()\nfor _ in range(9): model(torch.ones(4)).sum().backward()",
            "last 9 backward passes",
        ),
        ("train(1)\nfor _ in range(9): model(torch.ones(4))", "batches were not back-propagated"),
    ],
)
def test_work_after_the_last_step_is_warned_of(record, source, warning):
    assert warning in record(source)[0].stderr


def test_a_scaler_that_skips_every_update_is_no_all_clear(record):
    source = """
        scaler = torch.amp.GradScaler("cpu")
        model.weight.register_hook(lambda gradient: gradient * torch.nan)
        for _ in range(40):
            scaler.scale(model(torch.ones(2, 4)).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
    """
    assert record(source)[1]["findings"][0]["kind"] == "nonfinite"


def test_names_override_the_loss_and_the_batch(record):
    done, report = record(
        "print(train())", "--loss", "error", "--batch=none", "--step", "optimizer"
    )
    assert report["curves"]["loss"]["last"] == pytest.approx(float(done.stdout))
    assert "samples" not in report.get("totals", {})


def test_a_hook_that_fails_warns_once_and_the_others_go_on(record):
    done, report = record("train()", "--loss", "missing")
    assert done.stderr.count("goes on without the loss, after NameError") == 1
    assert (report["steps"], "loss" in report["curves"]) == (30, False)


def test_a_slow_plain_function_is_a_wait_for_data(record):
    source = """
        def get_batch():
            time.sleep(0.05)
            return torch.ones(2, 4)

        train(60, get_batch)
    """
    _, report = record(source)
    [stall] = [found for found in report["findings"] if found["kind"] == "input_bound"]
    assert stall["where"][0]["function"] == "get_batch"


def test_scalars_for_tensorboard_and_wandb_are_kept(record, tmp_path):
    source = """
        import wandb
        from torch.utils.tensorboard import SummaryWriter
        writer = SummaryWriter("board")
        writer.add_scalar("early", 1)
        train()
        writer.add_scalar("loss", torch.tensor(2.0), 7)
        writer.add_scalars("both", {"a": 3})
        with wandb.init(mode="offline", dir=".", settings={"x_disable_stats": True}):
            wandb.log({"val": {"accuracy": 4}, "text": "no number"})
        with wandb.init(mode="disabled") as disabled:
            disabled.summary.update(best=0)
            wandb.log({"unsent": 5})
            assert disabled.summary == {"best": 0, "unsent": 5}
    """
    record(source)
    curves = stepwatch.load(tmp_path / "run")
    keys = ("early", "value/loss", "both/a", "val/accuracy")
    assert [curves[key] for key in keys] == [([0], [1]), ([30], [2]), ([30], [3]), ([30], [4])]
    assert curves["unsent"] == ([30], [5])


SKIPPING = """
    for step in range(100):
        loss = model(torch.ones(2, 4)).square().mean() * (torch.nan if {is_bad} else 1)
        if {before_backward} and not loss.isfinite():
            continue
        loss.backward()
        if model.weight.grad.isfinite().all():
            optimizer.step()
        optimizer.zero_grad({to_none})
"""


@pytest.mark.parametrize(("before_backward", "to_none"), [(1, True), (0, True), (0, False)])
def test_skipping_every_batch_from_some_step_on_fails_the_check(record, before_backward, to_none):
    source = SKIPPING.format(is_bad="step >= 60", before_backward=before_backward, to_none=to_none)
    first = record(source)[1]["findings"][0]
    assert (first["kind"], first["step"]) == ("nonfinite", 60)


@pytest.mark.parametrize("before_backward", [True, False])
def test_a_few_skipped_batches_are_in_no_step(record, before_backward):
    source = SKIPPING.format(is_bad="step % 10 == 5", before_backward=before_backward, to_none=True)
    _, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (90, 180)
    assert "nonfinite" not in {each["kind"] for each in report["findings"]}


def test_an_upload_after_the_last_evaluation_is_no_part_of_it(record):
    _, report = record(
        "train()\nwith torch.no_grad(): model.eval()(torch.ones(2, 4))\ntime.sleep(2)"
    )
    assert 0 < report["wall_s"]["eval"] < 1 < report["wall_s"]["other"]


def test_a_models_layers_that_are_called_in_eval_mode_are_an_evaluation(record):
    source = """
        model = torch.nn.Sequential(model)
        train()
        for _ in range(5):
            model.eval()[0](torch.ones(1, 4))
            time.sleep(0.1)
        model.train()
        train()
    """
    _, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (60, 120)
    assert report["wall_s"]["eval"] >= 0.5


LOGGING = """
    from torch.utils.tensorboard import SummaryWriter
    writer = SummaryWriter("board")
    for step in range(1, 11):
        for _ in range(4):
            loss = (model(torch.ones(2, 4)) * 0 + step).sum() / {divisor}
            loss.backward()
        optimizer.step()
        writer.add_scalar("train/loss", loss.detach().numpy().reshape(1), step)
"""


def test_a_factor_between_the_scripts_loss_and_the_recorded_one_is_explained(record):
    done, report = record(LOGGING.format(divisor="2 / 4"))
    assert report["curves"]["loss"]["last"] == 10
    sentence = "'train/loss' is 0.25 times the recorded loss, as if it were divided by the step's 4"
    assert done.stderr.count(sentence) == 1


def test_the_scripts_loss_is_used_where_the_scaling_is_unclear(record, tmp_path):
    done, _ = record(LOGGING.format(divisor="3"))
    assert [row["loss"] for row in steps_of(tmp_path / "run")] == pytest.approx(
        [2 * step / 3 for step in range(1, 11)]
    )
    assert "the loss is the script's own 'train/loss'" in done.stderr
    assert "--loss" not in done.stderr.replace("--step, --loss", "")


@pytest.mark.parametrize("renew", ["model = torch.nn.Linear(4, 1)", "model.reset_parameters()"])
def test_trainings_in_one_process_are_each_judged(record, renew):
    source = f"""
        for rate in (0.01, 1e9, 0.01):
            {renew}
            optimizer = torch.optim.SGD(model.parameters(), rate)
            for _ in range(40):
                optimizer.zero_grad()
                model(torch.ones(2, 4)).square().mean().backward()
                optimizer.step()
    """
    _, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (120, 240)
    broken = [each["text"] for each in report["findings"] if each["kind"] == "nonfinite"]
    assert [text.partition(":")[0] for text in broken] == ["Training 2 of 3"]


def test_a_fine_tuning_of_an_earlier_checkpoint_hides_no_step(record):
    source = """
        train()
        torch.save((model.state_dict(), optimizer.state_dict()), "best.pt")
        train()
        optimizer = torch.optim.Adam(model.parameters())
        for owner, state in zip((model, optimizer), torch.load("best.pt")):
            owner.load_state_dict(state)
        train()
    """
    _, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (90, 180)


def test_a_relaunch_that_does_only_the_failed_fold_keeps_the_others(record):
    source = """
        for fold in {folds}:
            model = torch.nn.Linear(4, 1)
            optimizer = torch.optim.Adam(model.parameters())
            train()
        {end}
    """
    record(source.format(folds=(1, 2, 3), end="1 / 0"), status=1)
    _, report = record(source.format(folds=(3,), end=""))
    assert (report["state"], report["steps"]) == ("finished", 90)


def test_an_optimizer_for_each_epoch_makes_one_training_and_no_late_step(record, tmp_path):
    source = """
        for _ in range(3):
            optimizer = torch.optim.SGD(model.parameters(), 1e-3)
            train(25, lambda: time.sleep(0.002) or torch.ones(2, 4))
    """
    _, report = record(source)
    assert (report["attempts"], report["steps"]) == (1, 75)
    assert min(row["step_s"] for row in steps_of(tmp_path / "run")[2:]) > 0.002


@pytest.mark.parametrize(("is_attack", "taken"), [(False, 0), (True, 1)])
def test_of_two_passes_on_one_input_the_loss_is_the_one_at_the_kept_weights(
    record, tmp_path, is_attack, taken
):
    source = f"""
        for inputs in torch.randn(10, 8, 4):
            inputs = inputs.clone().requires_grad_({is_attack})
            moved = inputs if {is_attack} else model.weight
            first = model(inputs).square().mean()
            first.backward()
            moved.data += (shift := moved.grad.sign())
            optimizer.zero_grad()
            second = model(inputs).square().mean()
            second.backward()
            moved.data -= shift
            optimizer.step()
            optimizer.zero_grad()
            print((first, second)[{taken}].item())
    """
    done, report = record(source)
    assert report["curves"]["loss"]["last"] == pytest.approx(float(done.stdout.split()[-1]))
    assert (report["steps"], report["totals"]["samples"]) == (10, 80)
    lines = (tmp_path / "train.py").read_text().splitlines()
    line = lines.index(f"    {('first', 'second')[taken]}.backward()") + 1
    assert f"back-propagated at train.py:{line};" in done.stderr


def test_updates_inside_the_backward_pass_are_one_step(record):
    source = """
        del optimizer
        own = {weight: torch.optim.SGD([weight], 0.1) for weight in model.parameters()}
        for weight in own:
            weight.register_post_accumulate_grad_hook(lambda weight: own[weight].step())
        for _ in range(9):
            (loss := model(torch.ones(2, 4)).sum()).backward()
        print(loss.item())
    """
    done, report = record(source)
    assert (report["steps"], report["totals"]["samples"]) == (9, 18)
    assert report["curves"]["loss"]["last"] == pytest.approx(float(done.stdout))


def test_a_compiled_all_reduce_gets_no_graph_break(record, torch_python):
    source = """
        torch.distributed.init_process_group("gloo")

        @torch.compile(backend="eager", fullgraph=True)
        def total(count):
            torch.distributed.all_reduce(count)
            return count + 1

        train()
        print(total(torch.ones(())).item())
    """
    assert record(source, launcher=torchrun(torch_python, 1))[0].stdout == "2.0\n"


def test_options_from_the_command_line_reach_the_run(record, tmp_path):
    record("train()", "--set", "log_every=15", "--set", "sinks=jsonl")
    assert stepwatch.load(tmp_path / "run")["loss/global"][0] == [15, 30]
    assert not list((tmp_path / "run").rglob("*tfevents*"))
