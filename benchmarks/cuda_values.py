"""What CUDA tensors cost `run.step`, on the stand-in runtime.

That is torch's and stepwatch's part of the cost. A real driver adds its own to each call.
"""

import os
import sys
from pathlib import Path

from _figures import Targets
from _step_costs import Cases, backward_pass, burst, medians

ROOT = Path(__file__).parents[1]
STAND_IN = ROOT / "build/release/stand_in/libcuda.so.1"


def main() -> int:
    if os.environ.get("LD_PRELOAD") != str(STAND_IN):
        python = ROOT / (os.environ.get("VENV", ".venv") + "-cuda") / "bin/python"
        os.execve(python, [python, __file__], os.environ | {"LD_PRELOAD": str(STAND_IN)})
    import torch

    weight = torch.ones((), device="cuda", requires_grad=True)
    plain = weight.detach()

    def cases() -> Cases:
        one = {"loss": weight * 2.5}
        return {"one value": one, "ten values": one | {f"v{i}": plain * i for i in range(9)}}

    hot = medians("in a tight loop", lambda: burst(cases, 1000, lambda: None))
    train = backward_pass()
    medians("after a backward pass", lambda: burst(cases, 60, train))
    targets = Targets()
    targets.at_most("ten values over one", hot["ten values"] / hot["one value"], 2)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
