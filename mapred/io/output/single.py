"""Putting the chunks of all ranks in one file, in rank order, or on standard output."""

import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np

from mapred.columns.column import Bytes, Primitive, array_of
from mapred.comm.communicator import Communicator
from mapred.comm.launchers import stdout_is_terminal
from mapred.errors import printable
from mapred.io.atomic import is_pipe_or_device, refresh_folder, replace_file, start_writeback, sync_file, writing
from mapred.io.output.formats import Format
from mapred.io.urls import is_url
from mapred.storage.memory import Memory
from mapred.storage.store import Store

_LARGE_FILE = 8 << 20  # A smaller file has passed through rank 0 before all ranks could have opened it.
_EDGE_BYTES = 64


class _RangeEdge(NamedTuple):
    """The first or the last bytes of the range that a rank has written, for rank 0 to check."""

    offset: int
    size: int
    checksum: int


_EMPTY_EDGE = _RangeEdge(offset=0, size=0, checksum=0)
_FAILED_EDGE = _RangeEdge(offset=0, size=0, checksum=-1)  # No bytes have this checksum.


def concatenate(comm: Communicator, memory: Memory, path: str, opening: bytes, chunks: Store, nbytes: int) -> None:
    """Collective: write all ranks' chunks, `nbytes` in all, to a temporary file that then replaces `path`."""
    with ExitStack() as stack:
        file = stack.enter_context(_replacing(path, memory)) if comm.rank == 0 else None
        if file:
            file.write(opening)

        is_large = comm.size > 1 and nbytes >= _LARGE_FILE and not is_url(path)
        is_written = is_large and _write_ranges(comm, file, len(opening), chunks, nbytes)
        if not is_written:
            arriving = comm.stream_to_root(map(array_of, chunks))
            if file:
                file.writelines(chunk.data for chunk in arriving)
            for _ in arriving:  # The other ranks send their chunks by running through this.
                pass
    _publish(comm, path)


def save_on_root(
    comm: Communicator, memory: Memory, path: str, format: Format, chunks: Iterator[Bytes], waiting: Store
) -> None:
    """Collective: write a file of a format that rank 0 must put together from all ranks' chunks.

    `chunks` ends only once every rank has made its own. Until then they go into `waiting`. But rank 0's come first in
    the file, so if they are many, it saves them as they are made.
    """
    for chunk in chunks:
        waiting.append(Primitive(chunk))
        if comm.rank == 0 and waiting.nbytes >= _LARGE_FILE and not is_pipe_or_device(path):
            break

    mine = map(array_of, waiting.drain())
    if comm.rank == 0:
        with _replacing(path, memory) as file:
            format.save(file, _with_writeback(file, chain(mine, chunks, comm.stream_to_root(()))))
    else:
        for _ in comm.stream_to_root(mine):
            pass
    _publish(comm, path)


def _replacing(path: str, memory: Memory) -> AbstractContextManager[BinaryIO]:
    """Open a file that replaces the path or the URL if the block succeeds."""
    if not is_url(path):
        return replace_file(path)
    from mapred.io.remote.folder import uploading

    return uploading(path, memory.scratch)


def _with_writeback(file: BinaryIO, chunks: Iterable[Bytes]) -> Iterator[Bytes]:
    """Pass the chunks on, and start each on its way to the disk once the caller has written it."""
    for chunk in chunks:
        yield chunk
        start_writeback(file, len(chunk))


def _publish(comm: Communicator, path: str) -> None:
    """Collective: make sure that every rank sees the new file."""
    comm.agree()  # The job may go on to read it.
    refresh_folder(os.path.dirname(os.path.realpath(path)))


def _write_ranges(comm: Communicator, file: BinaryIO | None, start: int, chunks: Store, nbytes: int) -> bool:
    """Collective: every rank writes its own range of rank 0's file. False if that did not give a whole file.

    The file's name is new and random, so a rank that finds it shares the file system. Rank 0 then reads both ends of
    each range, because some file systems, such as mounted object stores, keep only one writer's version.
    """
    start += int(comm.exscan(chunks.nbytes))
    name = comm.broadcast(lambda: _reserve(file, start + nbytes) if file else None)
    if not name:
        return False
    edges = comm.gather(np.array(_write_range(comm, name, start, chunks), np.int64))
    return comm.broadcast(lambda: _holds(name, edges.reshape(-1, len(_RangeEdge._fields)).tolist()))


def _reserve(file: BinaryIO, size: int) -> bytes | None:
    """Give a file its full size, and return its name. None if it is a pipe, or cannot be written out of order."""
    with suppress(OSError):
        file.truncate(size)
        sync_file(file)
        return os.fsencode(file.name)
    return None


def _write_range(comm: Communicator, name: bytes, start: int, chunks: Store) -> list[_RangeEdge]:
    """Write this rank's chunks into a file from the offset `start` on, and give the two edges of that range."""
    first = _EMPTY_EDGE
    last = _EMPTY_EDGE
    if not chunks.nbytes:
        return [first, last]

    at = start
    try:
        # An NFS client that knows the rest of a page may write that back too, over a neighbour's bytes. It does not
        # know it if the file already has its size, and is not open for reading.
        with open(os.open(name, os.O_WRONLY), "wb") as file:
            file.seek(start)
            for chunk in filter(len, map(array_of, chunks)):
                head = chunk[:_EDGE_BYTES]
                tail = chunk[-_EDGE_BYTES:]
                if at == start:
                    first = _RangeEdge(at, len(head), zlib.crc32(head.data))
                at += file.write(chunk.data)
                last = _RangeEdge(at - len(tail), len(tail), zlib.crc32(tail.data))
                comm.poll()
            sync_file(file)
    except OSError:  # If the disk is full, rank 0 will find that too, and say so.
        return [_FAILED_EDGE, _FAILED_EDGE]
    return [first, last]


def _holds(name: bytes, edges: list[list[int]]) -> bool:
    """Tell whether a file has the right bytes at all these edges, each given as the fields of a `_RangeEdge`."""
    with suppress(OSError), open(name, "rb", buffering=0) as file:
        return all(zlib.crc32(os.pread(file.fileno(), size, at)) == checksum for at, size, checksum in edges)
    return False


def write_standard_output(comm: Communicator, chunks: Store) -> None:
    """Collective: have rank 0 print the chunks of all ranks, in rank order."""
    arriving = comm.stream_to_root(map(array_of, chunks))
    if comm.rank == 0:
        shown = map(_escaped, arriving) if stdout_is_terminal() else arriving
        _print(shown)
    for _ in arriving:  # The other ranks send in this loop, and rank 0 drops what a closed pipe did not take.
        pass


def _escaped(rows: Bytes) -> Bytes:
    """Escape the control characters that could steer a terminal, other than line feeds and tabs."""
    return np.frombuffer(printable(rows.tobytes().decode(), keep="\n\t").encode(), np.uint8)


def _print(chunks: Iterable[Bytes]) -> None:
    """Write chunks to standard output. A pipe that its reader has closed is no error."""
    with writing("standard output"):
        try:
            sys.stdout.flush()
            for chunk in chunks:
                if hasattr(sys.stdout, "buffer"):
                    while len(chunk):  # An unbuffered stream may take only a part.
                        written = sys.stdout.buffer.write(chunk.data)
                        chunk = chunk[written:]
                else:  # A notebook's standard output takes only text.
                    sys.stdout.write(chunk.tobytes().decode())
            sys.stdout.flush()
        except BrokenPipeError:
            # Python would meet the closed pipe again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
