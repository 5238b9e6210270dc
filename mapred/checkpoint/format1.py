"""All that is needed only to open a checkpoint of format 1. It describes files that exist, so it must not change.

Such a checkpoint knows its job's code, arguments and inputs, but not its side inputs. A restart takes over each point
as it reaches it, and writes format 2 when it first saves. From then on, only data files are of format 1.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from mapred.checkpoint.manifest import DataFiles, Manifest, Point, changed, refusal
from mapred.columns.column import Binary, Bytes, Column, Primitive, Struct
from mapred.comm.communicator import Communicator
from mapred.types.datatype import DataType
from mapred.types.enums import EnumType, FlagType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.strings import BINARY

_APPS: dict[str, list[tuple[str, list[str]]]] = {
    "22fbd2d395e2b4416e2bb1be37012c95": [],  # __init__.py
    "b3b8e6418079a69f5d60dcbdb3495055": [("least", ["tuple[int, int]"]), ("iterate", ["tuple[int, int]"])],
    "1528326265271ac20548463f303735ba": [("listed", ["tuple[str, list[str]]"])],
    "c315136c04888894b3acac9c4ce37726": [("iterate", [])],
    "78e2b1aa6606be9559b69dbb0c3affd5": [("degree", ["tuple[int, int]"]), ("iterate", ["tuple[int, Vertex]"])],
    "b184dc6f189208b766d9ff7872910eec": [("total", ["tuple[str, int]"])],
}
"""The points of each bundled app as it was released, with the types of their datasets, by the app's fingerprint.

An app whose step keeps its name and its type must keep its meaning, or be listed in `Format1Facts._is_outdated`.
"""
_KMEANS = "c315136c04888894b3acac9c4ce37726"


def manifest(content: dict[str, Any]) -> Manifest:
    """Convert a manifest of format 1. Its points have the counters' totals, not what they added, and no lineage."""

    def files(fingerprints: dict[str, str]) -> DataFiles:
        stem = next(iter(fingerprints)).rpartition("-rank-")[0]
        return DataFiles(stem, len(fingerprints), tuple(fingerprints.values()))

    facts = {name: value for name, value in content["facts"].items() if not _is_the_drivers(name)}
    found = Manifest(facts)
    for number, old in sorted(content["points"].items(), key=lambda item: int(item[0])):
        datasets = None if old["datasets"] is None else list(map(files, old["datasets"]))
        state = files(old["values"]) if old["values"] else None
        point = Point(
            name=old["name"],
            counters=old["counters"],
            datasets=datasets,
            state=state,
            rounds=old["rounds"],
            done=old["done"],
        )
        found.add(int(number), point)
    return found


def _is_the_drivers(fact: str) -> bool:
    """Whether a fact is about what the driver did, and not about the job's code or arguments."""
    return fact.startswith(("input ", "the files of input ", "the way input ", "step "))


class Format1Facts:
    """Compares what the driver does with what it did. A difference is refused, unless a bundled app was edited."""

    def __init__(self, comm: Communicator, folder: Path, content: dict[str, Any], now: dict[str, str]) -> None:
        """Collective: find the bundled apps that were edited.

        `now` is this job's code and arguments, which only rank 0 knows in full.
        """
        self._comm = comm
        self._folder = folder
        self._facts = content["facts"]
        self.inputs: dict[str, str] = content["inputs"]
        self._numbers = count(1)
        self.edited: list[str] = comm.broadcast(
            lambda: [name for name, value in self._facts.items() if value in _APPS and now.get(name) != value]
        )
        """The facts about the code of bundled apps that have been edited since."""
        self._steps = [step for value in self._facts.values() for step in _APPS.get(value, ())]
        self._has_diverged = bool(self.edited) and comm.broadcast(lambda: self._is_outdated(now))
        """Whether an edited app does something else than the released one did, so that its points do not hold."""

    def _is_outdated(self, now: dict[str, str]) -> bool:
        """Whether the edited app would not have saved what the released one did."""
        drew_centres = _KMEANS in self._facts.values() and self._facts.get("the argument init") == "'None'"
        lost_isolated_vertices = any(".mtx" in Path(path).name.lower() for path in self.inputs)
        has_new_arguments = any(name.startswith("the argument") and name not in self._facts for name in now)
        return drew_centres or lost_isolated_vertices or has_new_arguments

    def _require(self, name: str, value: str) -> None:
        """Refuse a fact that was recorded otherwise. For an edited app, only note that it differs or is new."""
        if self.edited:
            if self._facts.get(name) != value:
                self._has_diverged = True
            return
        earlier = self._facts.get(name, value)
        if earlier != value:
            raise refusal(self._folder, changed(name, earlier, value))

    def note_files(self, files: Sequence[str], how: str, written: bool) -> None:
        """Compare the driver's next input, which is these files, with the recorded one.

        `written` says that the job has just written some of them, perhaps as another number of parts.
        """
        name = f"input {next(self._numbers)}"
        if not written:
            if f"the files of {name}" in self._facts and not self.edited:
                new = set(files) - self.inputs.keys()
                if new:
                    raise refusal(self._folder, f"the input {min(new)} is new")
            self._require(f"the files of {name}", xxh3_128_hexdigest(repr(list(files)).encode()))
        self._require(f"the way {name} is read", how)

    def note_rows(self, datatype: DataType, columns: Iterable[Column]) -> None:
        """Collective: compare the rows that the driver has given to `from_local` with the recorded ones."""
        rows, checksum = self._comm.allreduce(np.array(rows_checksum(datatype, columns), np.uint64))
        self.note_input(f"{rows} rows from from_local with checksum {checksum:x}")

    def note_input(self, description: str) -> None:
        self._require(f"input {next(self._numbers)}", description)

    def fits(self, number: int, name: str, datatypes: Sequence[DataType]) -> bool:
        """Whether the saved point of this number is the step that the driver is at."""
        self._require(f"step {number + 1} of the driver", name)
        if not self.edited:
            return True
        step = name, [datatype.name for datatype in datatypes]
        return not self._has_diverged and number < len(self._steps) and self._steps[number] == step


def _converted(column: Column, datatype: DataType, convert: Callable[[Column, DataType], Column]) -> Column:
    """The column with `convert` applied to each field for which format 1 holds the msgpack of each plain value."""
    if isinstance(datatype, StructType):
        fields = zip(column.children, datatype.children, strict=True)
        return Struct(*(_converted(field, child, convert) for field, child in fields))
    was_msgpack = isinstance(datatype, OptionalType | ListType | EnumType | FlagType)
    return convert(column, datatype) if was_msgpack else column


def _from_msgpack(column: Column, datatype: DataType) -> Column:
    plain = (msgpack.unpackb(cell, strict_map_key=False) for cell in BINARY.decode(column))
    return datatype.encode(datatype.restore_all(plain))


def _to_msgpack(column: Column, datatype: DataType) -> Column:
    return BINARY.encode(map(msgpack.Packer().pack, map(datatype.plain, datatype.decode(column))))


def read_frames(path: Path, datatype: DataType | None) -> Iterator[Column]:
    """The columns of a data file, which has no type if it holds a round's plain values.

    Each frame follows its length, in 8 bytes. It is the length of its header, a msgpack header `[rows, layout]`, and
    then each buffer, all padded to a multiple of 8 bytes.
    """
    with open(path, "rb") as file:
        while size := file.read(8):
            length = int.from_bytes(size, "little")
            column = _parse_frame(np.frombuffer(file.read(length), np.uint8))
            yield column if datatype is None else _converted(column, datatype, _from_msgpack)


def _parse_frame(frame: Bytes) -> Column:
    position = 0

    def take(size: int) -> Bytes:
        """Give the frame's next `size` bytes, and skip their padding."""
        nonlocal position
        start = position
        padding = -size % 8
        position += size + padding
        return frame[start : start + size]

    header_length = int.from_bytes(take(8).tobytes(), "little")
    rows, layout = msgpack.unpackb(take(header_length).tobytes())
    return _build_column(layout, rows, take)


def _build_column(layout: Any, rows: int, take: Callable[[int], Bytes]) -> Column:
    """Build a column from the next buffers. A layout is a list for a struct, None for bytes, and a dict for numbers."""
    if isinstance(layout, list):
        return Struct(*(_build_column(field, rows, take) for field in layout))
    if layout is None:
        offsets = take(8 * (rows + 1)).view(np.int64)
        return Binary.from_offsets(take(int(offsets[-1])), offsets)
    dtype = np.dtype(layout["dtype"])
    shape = (rows, *layout["shape"])
    return Primitive(take(prod(shape) * dtype.itemsize).view(dtype).reshape(shape))


def rows_checksum(datatype: DataType, columns: Iterable[Column]) -> tuple[int, int]:
    """The number of rows given to `from_local`, and the sum of their hashes modulo 2**64."""
    rows = 0
    checksum = 0
    for column in columns:
        rows += len(column)
        checksum += _sum_of_hashes(_converted(column, datatype, _to_msgpack).leaves())
    return rows, checksum % 2**64


def _sum_of_hashes(leaves: list[Column]) -> int:
    """Sum the hashes of some rows: SplitMix64 of a row that is one word, and else xxh3-64 of its bytes.

    If there are several leaves, each cell comes behind its length.
    """
    if len(leaves) != 1:
        rows = zip(*map(_cells, leaves), strict=True)
        joined = (b"".join(len(cell).to_bytes(4, "little") + cell for cell in row) for row in rows)
        return sum(map(xxh3_64_intdigest, joined))

    (leaf,) = leaves
    if isinstance(leaf, Primitive) and leaf.array.ndim == 1 and leaf.array.itemsize == 8:
        x = leaf.array.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return int((x ^ (x >> np.uint64(31))).sum())
    return sum(map(xxh3_64_intdigest, _cells(leaf)))


def _cells(leaf: Column) -> list[bytes]:
    """The bytes of each row of a leaf column."""
    if isinstance(leaf, Binary):
        return BINARY.decode(leaf)
    assert isinstance(leaf, Primitive)
    return [leaf.array[row : row + 1].tobytes() for row in range(len(leaf))]
