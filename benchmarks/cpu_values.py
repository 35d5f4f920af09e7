"""What a CPU tensor or a NumPy scalar adds to `run.step`."""

import sys

import numpy as np
import torch
from _figures import Targets
from _step_costs import Cases, backward_pass, burst, medians


def main() -> int:
    weight = torch.ones((), requires_grad=True)

    def cases() -> Cases:
        kinds = {"a float": 2.5, "a CPU tensor": weight * 2.5, "a NumPy scalar": np.float32(2.5)}
        return {name: {"loss": value} for name, value in kinds.items()}

    hot = medians("in a tight loop", lambda: burst(cases, 2000, lambda: None))
    train = backward_pass()
    medians("after a backward pass", lambda: burst(cases, 40, train))
    targets = Targets()
    for case in ("a CPU tensor", "a NumPy scalar"):
        targets.at_most(f"{case}: us over a float, in a tight loop", hot[case] - hot["a float"], 1)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(main())
