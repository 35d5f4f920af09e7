"""What a CPU tensor or a NumPy scalar adds to `run.step`, beside the last release."""

import sys

from _figures import Targets
from _released import Versions, is_server, serve
from _step_costs import Cases, backward_pass, burst, medians


def serve_bursts() -> None:
    import numpy as np
    import torch

    weight = torch.ones((), requires_grad=True)

    def cases() -> Cases:
        kinds = {"a float": 2.5, "a CPU tensor": weight * 2.5, "a NumPy scalar": np.float32(2.5)}
        return {name: {"loss": value} for name, value in kinds.items()}

    train = backward_pass()
    serve(
        {
            "in a tight loop": lambda: burst(cases, 2000, lambda: None),
            "after a backward pass": lambda: burst(cases, 40, train),
        }
    )


def main() -> int:
    targets = Targets()
    with Versions() as versions:
        hot = medians(versions, "in a tight loop", 10)["now"]
        medians(versions, "after a backward pass", 10)
    for case in ("a CPU tensor", "a NumPy scalar"):
        targets.at_most(f"{case}: us over a float, in a tight loop", hot[case] - hot["a float"], 1)
    return targets.exit_status


if __name__ == "__main__":
    sys.exit(serve_bursts() if is_server() else main())
