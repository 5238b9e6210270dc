"""Dask's bag, with a Counter for each partition. Arguments: the job, the number of processes, the input."""

import os
import sys
from collections import Counter

import dask.bag


def count(lines):
    counts = Counter()
    for start in range(0, len(lines), 10_000):
        counts.update("".join(lines[start : start + 10_000]).split())
    return counts


def add(parts):
    total, *others = parts
    for counts in others:
        total.update(counts)
    return total


if __name__ == "__main__":
    _, workers, path = sys.argv[1:]
    lines = dask.bag.read_text(path, blocksize=os.path.getsize(path) // int(workers) + 1)
    counts = lines.reduction(lambda part: count(list(part)), add).compute(
        scheduler="processes", num_workers=int(workers)
    )
    with open("answer/all", "w", encoding="utf-8") as file:
        file.writelines(f"{word}\t{number}\n" for word, number in counts.items())
