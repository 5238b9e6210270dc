"""The generators: the same on any rank count, and as their parameters ask."""

from pathlib import Path

import numpy as np
import pytest
from harness import mapred, succeeded, table


def generated(*words):
    for ranks in 1, 3:
        succeeded(mapred("generate", *words, "-o", f"{ranks}.npy", ranks=ranks))
    assert Path("1.npy").read_bytes() == Path("3.npy").read_bytes()
    return np.load("1.npy")


def test_rmat_fills_its_quadrants_as_asked():
    source, target = np.array(generated("rmat", "--scale", 14).tolist()).T
    assert len(source) == 16 << 14 and max(source.max(), target.max()) < 1 << 14
    assert np.bincount(2 * (source >> 13) + (target >> 13)) / len(source) == pytest.approx(
        [0.57, 0.19, 0.19, 0.05], abs=0.01
    )


def test_gnm_has_no_loops_and_no_repeats():
    edges = set(map(tuple, generated("gnm", "--vertices", 400, "--edges", 400 * 399).tolist()))
    assert edges == {(a, b) for a in range(400) for b in range(400) if a != b}
    done = mapred("generate", "gnm", "--vertices", 3, "--edges", 7)
    assert done.returncode == 2 and "at most 6 edges" in done.stderr


def test_points_and_zipf_keys():
    points = generated("points", "--count", 50_000, "--dimensions", 4)
    assert points.shape == (50_000, 4) and points.mean() == pytest.approx(0.5, abs=0.01)
    counts = np.bincount(generated("zipf", "--count", 200_000, "--keys", 3, "--exponent", 1))
    assert counts / 200_000 == pytest.approx([0, 6 / 11, 3 / 11, 2 / 11], abs=0.01)


@pytest.mark.parametrize("suffix", [".txt", ".tsv", ".csv", ".npy", ".parquet"])
def test_the_apps_read_what_generate_writes(suffix):
    succeeded(mapred("generate", "gnm", "--vertices", 20, "-o", f"graph{suffix}", ranks=None))
    assert table("apps.components", f"graph{suffix}", ranks=None) == dict.fromkeys(range(20), 0)
    succeeded(mapred("generate", "points", "--count", 50, "-o", f"points{suffix}", ranks=None))
    assert table("apps.kmeans", f"points{suffix}", "--k", 1, ranks=None)[0][0] == 50
