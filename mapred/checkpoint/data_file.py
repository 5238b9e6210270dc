"""One rank's part of a saved dataset: frames, each behind its length in 8 bytes, and then a checksum.

The checksum is xxh3-128 of the file's name and of all before it, so a file that was swapped for another is damaged too.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from mapred.checkpoint.private_files import open_private
from mapred.columns.column import Column
from mapred.columns.serialize import frame_parts, from_frame
from mapred.io.atomic import sync_file, writing

_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 16
_BLOCK_BYTES = 1 << 20


def write(path: Path, columns: Iterable[Column]) -> None:
    checksum = xxh3_128(path.name.encode())
    with writing(path), open(path, "wb", opener=open_private) as file:
        for parts in map(frame_parts, columns):
            length = memoryview(sum(map(len, parts)).to_bytes(_LENGTH_BYTES, "little"))
            for data in length, *(part.data for part in parts):
                checksum.update(data)
                file.write(data)
        file.write(checksum.digest())
        sync_file(file)


def is_intact(path: Path) -> bool:
    """Whether the checksum at the end of a data file matches its name and its content."""
    checksum = xxh3_128(path.name.encode())
    end = path.stat().st_size - _CHECKSUM_BYTES
    with open(path, "rb") as file:
        for start in range(0, end, _BLOCK_BYTES):
            checksum.update(file.read(min(_BLOCK_BYTES, end - start)))
        return file.read() == checksum.digest()


def read(path: Path) -> Iterator[Column]:
    end = path.stat().st_size - _CHECKSUM_BYTES
    with open(path, "rb") as file:
        while file.tell() < end:
            length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            yield from_frame(np.frombuffer(file.read(length), np.uint8))
