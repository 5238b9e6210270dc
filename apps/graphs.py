"""The vertices that a graph's files declare, which may have no edges."""

import sys
from codecs import BOM_UTF8
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mapred import Batch, Context, Dataset, mapper, pairs

COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
HEAD_BYTES = 1 << 12
HEAD_LINES = 10_000


def unpacked(file: Path) -> BinaryIO:
    """Open a file, through a decompressor if its suffix names one."""
    stream: BinaryIO = file.open("rb")
    compression = COMPRESSIONS.get(file.suffix.lower())
    if compression:
        stream = import_module("pyarrow").input_stream(stream, compression=compression)  # Arrow is slow to load.
    return stream


def is_banner(head: bytes) -> bool:
    """Tell whether a file's first bytes are the banner of Matrix Market."""
    head = head.removeprefix(BOM_UTF8).lstrip()
    return head.startswith(b"%") and head.lstrip(b"% ").lower().startswith(b"matrixmarket")


def size_in(lines: list[bytes]) -> int | None:
    """Give the number of vertices, if the size line is among these first lines of a Matrix Market file."""
    for line in lines:
        words = line.split()
        if words and b"%" not in words[0]:
            return max(int(words[0]), int(words[1]))
    return None


@mapper
def matrix_size(file: Path) -> int:
    """Give the number of vertices of a Matrix Market file, or 0 for any other. Its reader has already checked it."""
    with unpacked(file) as stream:
        head = stream.read(HEAD_BYTES)
        if not is_banner(head):
            return 0
        while True:  # The size line may follow many comments.
            more = stream.read(len(head))
            if not more:
                return size_in(head.splitlines()) or 0
            head += more
            whole_lines = head.splitlines()[:-1]
            size = size_in(whole_lines)
            if size is not None:
                return size


def matrix_size_at(ctx: Context, url: Path) -> int:
    """Give the `matrix_size` of a file at a URL, which only mapred's own readers can open."""
    lines = ctx.read(url, bytes).take(HEAD_LINES)
    if not is_banner(b"".join(lines)):
        return 0
    return size_in(lines) or 0


@mapper
def outside(vertices: Batch[tuple[int, int]], *, size: int) -> int:
    """Count the vertices that are not from 1 to `size`."""
    ids = vertices.unzip()[0].array
    return int(np.count_nonzero((ids < 1) | (ids > size)))


@mapper
def numbered(indices: Batch[int]) -> Batch[tuple[int, int]]:
    """Turn indices from 0 into vertices from 1, each paired with itself."""
    ids = Batch.of(int, indices.array + 1)
    return pairs(ids, ids)


def declared_vertices(
    ctx: Context, files: list[Path], found: Dataset[tuple[int, int]]
) -> Dataset[tuple[int, int]] | None:
    """Pair each vertex that the files declare with itself. Give None if all are among the keys of `found`."""
    if not files:
        return None
    local = [file for file in files if "://" not in str(file)]
    remote_matrices = [file for file in files if file not in local and ".mtx" in str(file)]
    # In a Context of its own, so that the job's checkpoint does not list these files as a second input.
    with Context(ctx.comm) as aside:
        sizes = aside.read(local, Path).map(matrix_size).collect() if local else []
        sizes += [matrix_size_at(aside, file) for file in remote_matrices]
    size = max(sizes, default=0)
    if size <= found.count():
        return None
    if found.map(outside, size=size).sum():
        if ctx.rank == 0:
            print(f"Not all vertices are from 1 to {size}, so those with no edges are left out.", file=sys.stderr)
        return None
    return ctx.range(size).map(numbered)
