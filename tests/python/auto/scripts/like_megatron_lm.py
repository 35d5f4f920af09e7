"""Has the names of Megatron-LM's training loop, around a `passes` that the script gives."""

import types

import torch
from trainer_parts import RANK

args = types.SimpleNamespace(vision_pretraining=False, save=".", load=".", iteration=0)


def get_args():
    return args


def get_num_microbatches():
    return args.micro_batches


def get_current_running_global_batch_size():
    return args.micro_batches * args.micro_batch_size * args.data_parallel_size


def train_step(passes, optimizer):
    optimizer.zero_grad()
    losses = passes(forward_only=False)
    optimizer.step()
    return losses, 0, False, False, 0, None, None


@torch.no_grad()
def evaluate(passes):
    return passes(forward_only=True), None, False


def save_checkpoint(iteration, model, optimizer):
    torch.save([iteration, model.state_dict(), optimizer.state_dict()], f"checkpoint-{RANK}.pt")


def train(passes, model, optimizer, truth):
    for step in range(args.iteration + 1, args.train_iters + 1):
        args.curr_iteration = step - 1
        losses = train_step(passes, optimizer)[0]
        truth.step(step, losses["lm loss"].item() if losses else None, 0.01)
        if step % 3 == 0:
            losses = evaluate(passes)[0]
            truth.evaluations.append(losses["lm loss"].item() if losses else None)
            save_checkpoint(step, model, optimizer)
            truth.checkpoints += 1
