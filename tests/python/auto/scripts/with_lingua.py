"""A loop in the manner of lingua's and BLT's. Arguments: which, the last step, and options."""

import contextlib
import importlib
import multiprocessing
import sys
import types

import torch
from torch.distributed.device_mesh import init_device_mesh
from trainer_parts import RANK, TinyLM, Truth, stand_in

package, steps, options = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
is_blt = package == "bytelatent"
names = [f"{package}.checkpoint", f"{package}.metrics"]
if is_blt:
    names += ["bytelatent.data.iterators.packing_iterator", "bytelatent.eval"]
else:
    names += ["lingua.data", "apps.main.eval"]
stand_in("like_lingua.py", *names)
checkpoints, metrics, data, evaluation = map(importlib.import_module, names)

torch.distributed.init_process_group("gloo")
ranks = torch.distributed.get_world_size()
tensor_ranks = ranks if "tensor_parallel" in options else 1
replicas = ranks // tensor_ranks
mesh = init_device_mesh("cpu", (replicas, tensor_ranks), mesh_dim_names=("dp_replicate", "tp"))
args = types.SimpleNamespace(steps=steps, grad_acc_steps=2, seed=RANK // tensor_ranks)
args.has_named_views = "changed" in options
state = types.SimpleNamespace(step=0, acc_step=0)
torch.manual_seed(0)
model = TinyLM()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
manager = checkpoints.CheckpointManager()
manager.load(model, optimizer, state, mesh)
metrics.MetricLogger("metrics.jsonl", args)

truth, losses, counts = Truth(), [], torch.zeros(2, dtype=torch.int64)
with contextlib.ExitStack() as stack:
    if is_blt:
        producer = multiprocessing.get_context("fork").Process(
            target=lambda: list(data.PackingIterator(7).create_iter())
        )
        producer.start()
        producer.join()
        loader = data.PackingIterator(args.seed).create_iter()
    else:
        loader = stack.enter_context(data.build_dataloader_from_args(args))
    while state.step < args.steps:
        state.acc_step = (state.acc_step + 1) % args.grad_acc_steps
        batch = next(loader)
        if args.has_named_views:
            batch = [batch[0]["views"]]
        ids = torch.tensor(batch.x if is_blt else batch[0][:, :, 0])
        counts += torch.tensor([len(ids), batch.mask.sum() if is_blt else ids.numel()])
        if state.step == 1 and state.acc_step == 1:  # A probe, on a part of the batch.
            model(ids[:1]).backward()
            optimizer.zero_grad()
        loss = model(ids)
        (loss / args.grad_acc_steps).backward()
        losses.append(loss.item())
        if "preempted" in options and state.step == args.steps - 1:
            manager.save(model, optimizer, state, args)
            break
        if state.acc_step == 0:
            optimizer.step()
            optimizer.zero_grad()
            state.step += 1
            truth.step(state.step, sum(losses) / len(losses), 0.01)
            losses.clear()
        if state.acc_step == 0 and state.step % 3 == 0:
            manager.save(model, optimizer, state, args)
            truth.checkpoints += 1
            other_loader = data.PackingIterator(9) if is_blt else None
            truth.evaluations.append(evaluation.launch_eval(model, other_loader))
torch.distributed.all_reduce(counts)
samples, tokens = (counts // tensor_ranks).tolist()
truth.save(model.parameters(), samples=samples, tokens=tokens)
