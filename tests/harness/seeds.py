"""Which seeds a random test runs. Set SEEDS to try others, as in SEEDS=1000-5000."""

import os

from harness import full


def seeds(quick, *, stop=400):
    """Give the cases for a parameter `seed`. Only `make test-full` runs those from `quick` on."""
    first, last = map(int, os.environ.get("SEEDS", f"0-{stop}").split("-"))
    return [seed if seed < quick else full(seed) for seed in range(first, last)]
