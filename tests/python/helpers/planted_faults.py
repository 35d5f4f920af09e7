"""A real training loop with a fault in it: `torchrun planted_faults.py DIR FAULT...`.

Each fault gets a run of its own, in DIR/FAULT. Gradients meet in a real all-reduce, so all ranks
have the same step time. Sleeps stand for a device's work.
"""

import gc
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

import stepwatch
import stepwatch.torch

RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])
CULPRIT = RANK == RANKS - 1
STEPS = 40
WORK_S = 0.008
FAULT_S = 0.02


class Model(torch.nn.Linear):
    def forward(self, inputs, work_s):
        time.sleep(work_s)
        return super().forward(inputs).square().mean()


def batches(fault):
    for step in range(1, STEPS + 1):
        if fault == "input_bound" or (fault == "slow_loader" and CULPRIT):
            time.sleep(FAULT_S)
        if fault == "periodic" and step % 8 == 0:
            time.sleep(6 * FAULT_S)
        if fault == "hang" and CULPRIT and step == 30:
            time.sleep(2)
        heavy = fault == "imbalance" and step * step // 3 % RANKS == RANK
        yield step, torch.ones(400 if heavy else 100, 4)


def work_s(fault, step, tokens):
    slow = (fault == "slow_device" and CULPRIT) or (fault == "shift" and step > 20)
    return WORK_S * tokens / 100 + (2 * FAULT_S if slow else 0)


def train(directory, fault):
    module = Model(4, 1)
    model = torch.nn.parallel.DistributedDataParallel(module)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    hang_after_s = 1.2 if fault == "hang" else None
    with stepwatch.Run(directory, sinks=[], hang_after_s=hang_after_s, untimed_steps=2) as run:
        stepwatch.torch.time_forward(run, module)
        for step, inputs in run.data(batches(fault)):
            if fault == "gc" and CULPRIT and step in (7, 12, 26, 33):
                gc.unfreeze()  # A shared import of torch has frozen its objects.
                gc.collect()
            if fault == "spike" and step == 20:
                time.sleep(0.8)
            loss = model(inputs, work_s(fault, step, len(inputs)))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            broken = fault == "nonfinite" and CULPRIT and step == 35
            run.step(loss=loss * float("nan") if broken else loss, tokens=len(inputs))
            if fault == "pause_heavy" and step % 20 == 0:
                with run.phase("eval"):
                    time.sleep(0.5)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for name in sys.argv[2:]:
        train(Path(sys.argv[1]) / name, name)
    dist.destroy_process_group()
