"""Putting the chunks of all ranks in one file, in rank order, or on standard output."""

import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import chain
from typing import BinaryIO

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

_LARGE_FILE = 8 << 20  # A smaller one is through rank 0 before all ranks have opened it.
_EDGE_BYTES = 64


def concatenate(comm: Communicator, memory: Memory, path: str, opening: bytes, chunks: Store, nbytes: int) -> None:
    """Collective: fill a temporary file, which then replaces `path`. `nbytes` is that of all ranks' chunks."""
    with ExitStack() as stack:
        file = stack.enter_context(_replacing(path, memory)) if comm.rank == 0 else None
        if file:
            file.write(opening)
        large = comm.size > 1 and nbytes >= _LARGE_FILE and not is_url(path)
        if not (large and _write_ranges(comm, file, len(opening), chunks, nbytes)):
            arriving = comm.stream_to_root(map(array_of, chunks))
            if file:
                file.writelines(chunk.data for chunk in arriving)
            for _ in arriving:  # The other ranks' sending.
                pass
    _publish(comm, path)


def save_on_root(
    comm: Communicator, memory: Memory, path: str, format: Format, chunks: Iterator[Bytes], waiting: Store
) -> None:
    """Collective: `concatenate`, for a format that one rank must put together. `chunks` ends once all ranks' have.

    Rank 0's own come first, so if they are many, it saves them as they are made.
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
    if not is_url(path):
        return replace_file(path)
    from mapred.io.remote.folder import uploading

    return uploading(path, memory.scratch)


def _with_writeback(file: BinaryIO, chunks: Iterable[Bytes]) -> Iterator[Bytes]:
    for chunk in chunks:
        yield chunk
        start_writeback(file, len(chunk))


def _publish(comm: Communicator, path: str) -> None:
    comm.agree()  # The job may go on to read it.
    refresh_folder(os.path.dirname(os.path.realpath(path)))


def _write_ranges(comm: Communicator, file: BinaryIO | None, start: int, chunks: Store, nbytes: int) -> bool:
    """Collective: every rank writes its own range of rank 0's file. False if that did not give a whole file.

    The file's name is new and random, so a rank that finds it shares the file system. Rank 0 then reads both ends of
    each range, because some file systems, such as mounted object stores, keep only one writer's version.
    """
    start += int(comm.exscan(chunks.nbytes))
    name = comm.broadcast(lambda: file and _reserve(file, start + nbytes))
    if not name:
        return False
    ranges = comm.gather(np.array(_write_range(comm, name, start, chunks), np.int64))
    return comm.broadcast(lambda: _holds(name, ranges.reshape(-1, 3).tolist()))


def _reserve(file: BinaryIO, size: int) -> bytes | None:
    """Give a file its full size, and return its name. None if it is a pipe, or cannot be written out of order."""
    with suppress(OSError):
        file.truncate(size)
        sync_file(file)
        return os.fsencode(file.name)
    return None


def _write_range(comm: Communicator, name: bytes, start: int, chunks: Store) -> list[tuple[int, int, int]]:
    """The place, the length and the checksum of the range's first and last bytes. No bytes match -1, for a failure."""
    edges, at = [(0, 0, 0)] * 2, start
    if not chunks.nbytes:
        return edges
    try:
        # An NFS client that knows the rest of a page may write that back too, over a neighbour's bytes. It does not
        # know it if the file already has its size, and is not open for reading.
        with open(os.open(name, os.O_WRONLY), "wb") as file:
            file.seek(start)
            for chunk in filter(len, map(array_of, chunks)):
                head, tail = chunk[:_EDGE_BYTES], chunk[-_EDGE_BYTES:]
                if at == start:
                    edges[0] = at, len(head), zlib.crc32(head.data)
                at += file.write(chunk.data)
                edges[1] = at - len(tail), len(tail), zlib.crc32(tail.data)
                comm.poll()
            sync_file(file)
    except OSError:  # If the disk is full, rank 0 will find that too, and say so.
        return [(0, 0, -1)] * 2
    return edges


def _holds(name: bytes, edges: list[list[int]]) -> bool:
    with suppress(OSError), open(name, "rb", buffering=0) as file:
        return all(zlib.crc32(os.pread(file.fileno(), size, at)) == checksum for at, size, checksum in edges)
    return False


def write_standard_output(comm: Communicator, chunks: Store) -> None:
    """Collective."""
    arriving = comm.stream_to_root(map(array_of, chunks))
    if comm.rank == 0:
        _print(map(_escaped, arriving) if stdout_is_terminal() else arriving)
    for _ in arriving:  # The other ranks' sending, and what a closed pipe did not take.
        pass


def _escaped(rows: Bytes) -> Bytes:
    return np.frombuffer(printable(rows.tobytes().decode(), keep="\n\t").encode(), np.uint8)


def _print(chunks: Iterable[Bytes]) -> None:
    with writing("standard output"):
        try:
            sys.stdout.flush()
            for chunk in chunks:
                if hasattr(sys.stdout, "buffer"):
                    while len(chunk):  # An unbuffered stream may take only a part.
                        chunk = chunk[sys.stdout.buffer.write(chunk.data) :]
                else:  # A notebook's.
                    sys.stdout.write(chunk.tobytes().decode())
            sys.stdout.flush()
        except BrokenPipeError:
            # Python would meet the closed pipe again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
