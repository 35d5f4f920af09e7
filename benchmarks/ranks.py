"""A step's cost on four ranks beside one rank's and a blocking all_reduce, and how long rank 0
takes to fetch many ranks' messages from a real torch store."""

import datetime
import itertools
import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing
from _figures import Targets, p50_p99

import stepwatch
from stepwatch._exchange.torch import StoreExchange

RANKS = 4
MESSAGE_BYTES = 256


def step_samples(run: stepwatch.Run) -> list[int]:
    data = run.data(itertools.repeat(None))
    samples = []
    for _ in range(500):
        start = time.perf_counter_ns()
        next(data)
        run.step(loss=2.1, tokens=4096, bytes=17_000, lr=3e-4, grad_norm=0.7)
        samples.append(time.perf_counter_ns() - start)
    return samples


def one_rank(rank: int, port: int, directory: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = dist.TCPStore("127.0.0.1", port, is_master=False)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    sinks = ["jsonl", "tensorboard"]
    runs = {
        "one rank": stepwatch.Run(f"{directory}/alone{rank}", world_size=1, sinks=sinks),
        "four ranks": stepwatch.Run(f"{directory}/together", sinks=sinks),
    }
    samples: dict[str, list[int]] = {name: [] for name in [*runs, "all_reduce"]}
    values = torch.ones(5)
    for _ in range(40):
        for name, run in runs.items():
            dist.barrier()
            samples[name] += step_samples(run)
            run.flush()
        for _ in range(5):
            start = time.perf_counter_ns()
            dist.all_reduce(values)
            samples["all_reduce"].append(time.perf_counter_ns() - start)
    for run in runs.values():
        run.close()
    dist.destroy_process_group()
    if rank == 0:
        for name, found in samples.items():
            p50, p99 = p50_p99(found)
            print(f"{name:<11} p50 {p50 / 1e3:8.2f} us  p99 {p99 / 1e3:8.2f} us", flush=True)
            store.set(name, str(p50))


def fetch_ms(store: dist.Store, ranks: int) -> float:
    prefix = f"fetch{ranks}/"
    keys = [f"{prefix}{rank}" for rank in range(1, ranks)]
    store.multi_set(keys, [os.urandom(MESSAGE_BYTES) for _ in keys])
    exchange = StoreExchange(store, prefix, 0, ranks)
    times = []
    for _ in range(6):
        start = time.perf_counter()
        assert len(exchange.fetch()) == ranks - 1
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def main() -> int:
    targets = Targets()
    timeout = datetime.timedelta(seconds=120)
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, timeout=timeout, wait_for_workers=False)
    with tempfile.TemporaryDirectory() as directory:
        torch.multiprocessing.spawn(one_rank, (store.port, directory), nprocs=RANKS)
    ratio = float(store.get("four ranks")) / float(store.get("one rank"))
    targets.at_most("a step's cost on four ranks over its cost on one", ratio, 1.2)
    for ranks in (1024, 4096, 16_384):
        print(f"fetching {ranks} ranks' messages: {fetch_ms(store, ranks):.0f} ms")
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
