"""Starts a script on several ranks, on loopback."""

import os
import socket
import subprocess
import sys

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(python, ranks, *options):
    address = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [
        *("env", f"PYTHON_EXEC={python}", python),
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={ranks}",
        *address,
        *options,
    ]


def mpirun(ranks, python=sys.executable):
    local = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    return [
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        *local,
        "-n",
        str(ranks),
        python,
    ]


def launch(launcher, ranks, *arguments, statuses=None, python=sys.executable):
    """Returns all ranks' standard error. A launcher of None starts plain processes."""
    environment = os.environ | LOOPBACK
    if launcher:
        jobs = [(launcher, environment)]
    else:
        shared = {
            "WORLD_SIZE": str(ranks),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_port()),
        }
        jobs = [([python], environment | shared | {"RANK": str(r)}) for r in range(ranks)]
    processes = [
        subprocess.Popen(
            [*command, *map(str, arguments)], env=env, stderr=subprocess.PIPE, text=True
        )
        for command, env in jobs
    ]
    try:
        errors = "".join(process.communicate(timeout=280)[1] for process in processes)
    finally:
        for process in processes:
            process.terminate()
    assert [p.returncode for p in processes] == (statuses or [0] * len(processes)), errors
    return errors
