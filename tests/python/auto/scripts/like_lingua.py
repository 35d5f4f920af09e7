"""Has the names that lingua's and BLT's train.py import, each with the least behaviour."""

import contextlib
import types
from pathlib import Path

import numpy as np
import torch
from trainer_parts import RANK, batches


class CheckpointManager:
    path = Path(f"checkpoint-{RANK}.pt")

    def save(self, model, optimizer, train_state, config, device_mesh=None):
        torch.save([model.state_dict(), optimizer.state_dict(), vars(train_state)], self.path)

    def load(self, model, optimizer, train_state, device_mesh, path=None):
        if self.path.exists():
            weights, moments, state = torch.load(self.path)
            model.load_state_dict(weights)
            optimizer.load_state_dict(moments)
            vars(train_state).update(state)


class MetricLogger:
    def __init__(self, outdir, args=None):
        pass


@contextlib.contextmanager
def build_dataloader_from_args(args, state=None):
    pairs = batches(args.seed).numpy().reshape(-1, 2, 8)
    views = (np.stack([rows, np.roll(rows, 1, 1)], -1) for rows in pairs)
    yield (({"views": each} if args.has_named_views else each, state) for each in views)


class PackingIterator:
    def __init__(self, seed):
        self.pairs = batches(seed).numpy().reshape(-1, 2, 8)

    def create_iter(self):
        for rows in self.pairs:
            yield types.SimpleNamespace(x=rows, y=np.roll(rows, 1, 1), mask=rows > 2)


def eval_on_val(model):
    return {"source": {"nll_per_token": -model(batches(9)).item()}}


def eval_ppl_on_path(*, model, loader):
    batch = next(loader.create_iter())
    loss = model(torch.from_numpy(batch.x)).item()
    return {"loss_sum_gpu": loss * 16, "n_bytes_gpu": 16, "loss_mean": loss}


@torch.no_grad()
def launch_eval(model, loader=None):
    if loader:
        return eval_ppl_on_path(model=model, loader=loader)["loss_mean"]
    return -eval_on_val(model)["source"]["nll_per_token"]
