"""The vertices that a graph's files declare, which may have no edges."""

import sys
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mapred import Batch, Context, Dataset, mapper, pairs

COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
HEAD_BYTES = 1 << 12
HEAD_LINES = 10_000


def unpacked(file: Path) -> BinaryIO:
    stream: BinaryIO = file.open("rb")
    if compression := COMPRESSIONS.get(file.suffix.lower()):
        stream = import_module("pyarrow").input_stream(stream, compression=compression)  # Arrow is slow to load.
    return stream


def is_banner(head: bytes) -> bool:
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    return head.startswith(b"%") and head.lstrip(b"% ").lower().startswith(b"matrixmarket")


def size_in(lines: list[bytes]) -> int | None:
    """The number of vertices, if the size line is among these lines after a banner."""
    rows = (words for words in map(bytes.split, lines) if words and b"%" not in words[0])
    return next((max(int(words[0]), int(words[1])) for words in rows), None)


@mapper
def matrix_size(file: Path) -> int:
    """The number of vertices, if this is a Matrix Market file. Reading its edges has shown that it is a sound one."""
    with unpacked(file) as stream:
        head = stream.read(HEAD_BYTES)
        while is_banner(head[:HEAD_BYTES]):  # The size line may follow many comments.
            more = stream.read(len(head))
            head += more
            size = size_in(head.splitlines()[: -1 if more else None])
            if size is not None or not more:
                return size or 0
    return 0


def matrix_size_at(ctx: Context, url: Path) -> int:
    """The same for a URL, which only mapred's own readers can open."""
    lines = ctx.read(url, bytes).take(HEAD_LINES)
    return (size_in(lines) or 0) if is_banner(b"".join(lines)) else 0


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
        local = [file for file in files if "://" not in str(file)]
        sizes = aside.read(local, Path).map(matrix_size).collect() if local else []
        sizes += [matrix_size_at(aside, file) for file in files if file not in local and ".mtx" in str(file)]
    size = max(sizes, default=0)
    if size <= found.count():
        return None
    if found.map(outside, size=size).sum():
        if ctx.rank == 0:
            print(f"Not all vertices are from 1 to {size}, so those with no edges are left out.", file=sys.stderr)
        return None
    return ctx.range(size).map(numbered)
