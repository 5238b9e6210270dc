"""The simulation of many ranks reaches into the engine, so a change there can break it."""

from harness import ROOT, python, succeeded


def test_the_simulation_runs_every_case():
    printed = succeeded(python("-m", "benchmarks.ranks", 70, ranks=None, env={"PYTHONPATH": str(ROOT)})).stdout
    assert printed.count(" MB |") + printed.count("fullest rank 1.0") + printed.count(" messages |") == 15
