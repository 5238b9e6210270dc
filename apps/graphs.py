"""The vertices that a graph's files declare, which may have no edges."""

import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mapred import Batch, Context, Dataset, mapper, pairs

COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
HEAD_BYTES = 1 << 12


def unpacked(file: Path) -> BinaryIO:
    stream: BinaryIO = file.open("rb")
    if compression := COMPRESSIONS.get(file.suffix.lower()):
        stream = import_module("pyarrow").input_stream(stream, compression=compression)  # Arrow is slow to load.
    return stream


@mapper
def matrix_size(file: Path) -> Iterator[int]:
    """The number of vertices, if this is a Matrix Market file. Reading its edges has shown that it is a sound one."""
    with unpacked(file) as stream:
        head = stream.read(HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
        if not (head.startswith(b"%") and head.lstrip(b"% ").lower().startswith(b"matrixmarket")):
            return
        while True:  # The size line may follow many comments.
            more = stream.read(len(head))
            head += more
            lines = head.splitlines()[: -1 if more else None]
            sizes = [words for words in map(bytes.split, lines) if words and not words[0].startswith(b"%")]
            if sizes or not more:
                yield from (max(int(rows), int(columns)) for rows, columns, *_ in sizes[:1])
                return


@mapper
def outside(vertices: Batch[tuple[int, int]], *, size: int) -> int:
    ids = vertices.unzip()[0].array
    return int(np.count_nonzero((ids < 1) | (ids > size)))


@mapper
def numbered(indices: Batch[int]) -> Batch[tuple[int, int]]:
    ids = Batch.of(int, indices.array + 1)
    return pairs(ids, ids)


def declared_vertices(
    ctx: Context, files: list[Path], found: Dataset[tuple[int, int]]
) -> Dataset[tuple[int, int]] | None:
    """Each declared vertex, paired with itself. None if that adds nothing to the keys of `found`, which have edges."""
    if not files:
        return None
    # In a Context of its own, so that the job's checkpoint does not list these files as a second input.
    with Context(ctx.comm) as aside:
        size = max(aside.read(files, Path).map(matrix_size).collect(), default=0)
    if size <= found.count():
        return None
    if found.map(outside, size=size).sum():
        if ctx.rank == 0:
            print(f"Not all vertices are from 1 to {size}, so those with no edges are left out.", file=sys.stderr)
        return None
    return ctx.range(size).map(numbered)
