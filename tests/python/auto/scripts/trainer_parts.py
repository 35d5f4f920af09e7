"""What the scripts of known trainers share."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import torch

RANK = int(os.environ.get("RANK", 0))


class TinyLM(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(16, 8)
        self.head = torch.nn.Linear(8, 16)

    def forward(self, input_ids):
        return cross_entropy(self.head(self.embedding(input_ids)), input_ids.roll(1, 1))


def cross_entropy(logits, labels):
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def batches(seed):
    """200 samples of 8 tokens."""
    return torch.randint(16, (200, 8), generator=torch.Generator().manual_seed(seed))


def stand_in(file, *modules):
    """Makes copies of a file here importable by those names, for a trainer that PyPI lacks."""
    root = Path(f"modules-{RANK}").absolute()
    for module in modules:
        copy = root.joinpath(*module.split(".")).with_suffix(".py")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name(file), copy)
    sys.path.insert(0, str(root))


class Truth:
    """The trainer's own figures, which each rank saves in the working directory."""

    def __init__(self):
        self.steps, self.evaluations, self.checkpoints = [], [], 0

    def step(self, number, loss, lr):
        self.steps.append({"step": number, "loss": loss, "lr": lr})

    def save(self, weights, **totals):
        local = (each.to_local() if hasattr(each, "to_local") else each for each in weights)
        digest = hashlib.sha256(repr([each.tolist() for each in local]).encode()).hexdigest()
        path = Path(f"truth-{RANK}.json")
        path.write_text(json.dumps({**vars(self), **totals, "weights": digest}))
