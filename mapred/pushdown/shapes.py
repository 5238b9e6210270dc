"""Where the fields of a pass's input are in a value that its functions handle."""

from collections.abc import Iterator
from itertools import count
from typing import Literal, NamedTuple, TypeAlias

from mapred.types.datatype import DataType
from mapred.types.records import StructType


class Leaf(NamedTuple):
    """A field of the input, as it was read. `position` counts the leaves of the input's record type."""

    position: int
    datatype: DataType


class Record(NamedTuple):
    """A tuple or a dataclass. `kind` gives its class and the names of its fields."""

    fields: tuple["Shape", ...]
    kind: StructType


class Many(NamedTuple):
    """Any number of values: in a list or an iterator, in a Batch, or as the values of Groups."""

    container: Literal["items", "batch", "groups"]
    item: "Shape"


Shape: TypeAlias = Leaf | Record | Many | None
"""Where a value holds fields of the input. None stands for any other value, whose fields, if any, count as used."""

_TUPLE = StructType(())


def tuple_of(*fields: Shape) -> Record:
    return Record(fields, _TUPLE)


def shape_of(datatype: DataType, positions: Iterator[int] | None = None) -> Leaf | Record:
    """Give the shape of the input's records. `positions` numbers the leaves, from 0 by default."""
    positions = positions or count()
    if isinstance(datatype, StructType):
        return Record(tuple(shape_of(child, positions) for child in datatype.children), datatype)
    return Leaf(next(positions), datatype)


def leaves_in(shape: object) -> Iterator[int]:
    """List the positions of the input's fields that a value holds."""
    if isinstance(shape, Leaf):
        yield shape.position
    elif isinstance(shape, Many):
        yield from leaves_in(shape.item)
    elif isinstance(shape, Record):
        for field in shape.fields:
            yield from leaves_in(field)


def has_fields(shape: Shape) -> bool:
    """Tell whether a value holds any field of the input."""
    return next(leaves_in(shape), None) is not None


def is_taken_as(record: Record, datatype: DataType) -> bool:
    """Tell whether a declared type takes a record field by field."""
    if not isinstance(datatype, StructType) or len(datatype.children) != len(record.fields):
        return False
    given = record.kind.cls
    are_tuples = issubclass(given, tuple) and issubclass(datatype.cls, tuple)
    return given is datatype.cls or (are_tuples and tuple in (given, datatype.cls))
