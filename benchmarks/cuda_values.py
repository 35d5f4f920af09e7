"""What CUDA tensors cost `run.step`, beside the last release, on the stand-in runtime.

That is torch's and stepwatch's part of the cost. A real driver adds its own to each call.
"""

import os
import sys

from _figures import Targets
from _released import ROOT, Versions, is_server, serve
from _step_costs import Cases, backward_pass, burst, medians

STAND_IN = ROOT / "build/release/stand_in/libcuda.so.1"


def serve_bursts() -> None:
    import torch

    weight = torch.ones((), device="cuda", requires_grad=True)
    plain = weight.detach()

    def cases() -> Cases:
        one = {"loss": weight * 2.5}
        return {"one value": one, "ten values": one | {f"v{i}": plain * i for i in range(9)}}

    train = backward_pass()
    serve(
        {
            "in a tight loop": lambda: burst(cases, 1000, lambda: None),
            "after a backward pass": lambda: burst(cases, 60, train),
        }
    )


def main() -> int:
    targets = Targets()
    python = ROOT / (os.environ.get("VENV", ".venv") + "-cuda") / "bin/python"
    with Versions(python, LD_PRELOAD=str(STAND_IN)) as versions:
        found = medians(versions, "in a tight loop", 10)
        medians(versions, "after a backward pass", 10)
    now, released = found["now"], found["released"]
    gain = released["one value"] / now["one value"]
    targets.at_least("one value: times under the release, in a tight loop", gain, 3)
    targets.at_most("ten values over one", now["ten values"] / now["one value"], 2)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(serve_bursts() if is_server() else main())
