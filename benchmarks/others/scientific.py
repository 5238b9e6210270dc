"""scipy, on one core. Arguments: the job, an unused core count, the input, the rounds, and for k-means the centres."""

import sys

import numpy as np

job, _, path, rounds, *rest = sys.argv[1:]
if job == "pagerank":
    from scipy.sparse import csr_array

    sources, targets = np.loadtxt(path, np.int32, unpack=True)
    size = max(sources.max(), targets.max()) + 1
    degrees = np.bincount(sources, minlength=size)
    present = np.flatnonzero(degrees + np.bincount(targets, minlength=size))
    matrix, ranks = csr_array((1 / degrees[sources], (targets, sources)), (size, size)), np.zeros(size)
    ranks[present] = 1 / len(present)
    for _ in range(int(rounds)):
        base = (0.15 + 0.85 * ranks[degrees == 0].sum()) / len(present)
        ranks[present] = base + 0.85 * (matrix @ ranks)[present]
    rows = zip(present.tolist(), ranks[present].tolist(), strict=True)
else:
    from scipy.cluster.vq import kmeans2

    centres, labels = kmeans2(np.load(path), np.load(rest[0]), int(rounds), minit="matrix", check_finite=False)
    rows = ((i, size, *centres[i].tolist()) for i, size in enumerate(np.bincount(labels).tolist()))
with open("answer/all", "w") as file:
    file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
