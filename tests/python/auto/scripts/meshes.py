"""Two ranks that share each batch ("tensor"), or divide a loss by the job's tokens ("share")."""

import sys

import torch
import torch.distributed as dist
from parts import cross_entropy, finish, join_job
from torch import nn

rank, losses = join_job(), []
model = nn.Sequential(nn.Embedding(32, 8), nn.Linear(8, 8), nn.Linear(8, 32))
shares_batch = sys.argv[1] == "tensor"
if shares_batch:
    from torch.distributed.tensor import parallel

    plan = {"1": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    parallel.parallelize_module(model, dist.init_device_mesh("cpu", (2,)), plan)
else:
    torch.manual_seed(rank)
optimizer = torch.optim.SGD(model.parameters(), 0.1, foreach=False)
for _ in range(10):
    ids = torch.randint(32, (3, 5))
    tokens = torch.tensor(ids.numel())
    if not shares_batch:
        dist.all_reduce(tokens)
    total = cross_entropy(model(ids).flatten(0, 1), ids.flatten(), reduction="sum")
    (total / tokens).backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(total.item() / ids.numel())
batches = 10 if shares_batch else 20
finish(model, losses=losses, samples=3 * batches, tokens=15 * batches, ranks=2)
dist.destroy_process_group()
