"""Tuples, NamedTuples and dataclasses: a column for each field."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Struct, fields_of
from mapred.errors import BadValue, UsageError
from mapred.kernels import decoders
from mapred.kernels.builders import Builder, StructBuilder
from mapred.types.datatype import DataType


@dataclass(frozen=True)
class Alias:
    """Gives a field another name in files and frames, as when a column's name is no Python name.

    Args:
        name: the name of the column, or the key in a JSON object. Python code still uses the field's own name.

    Example:
        class Hit(NamedTuple):
            url: str
            visits: Annotated[int, Alias("@count")]
    """

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise UsageError(f"an Alias needs the name of a column, not {self.name!r}")


class StructType(DataType):
    """A plain tuple of these types or, with `cls` and `names`, a NamedTuple or a dataclass."""

    def __init__(
        self, children: Sequence[DataType], cls: type = tuple, names: Sequence[str] = (), labels: Sequence[str] = ()
    ) -> None:
        self.labels = tuple(labels or names)
        """The fields' names in files and frames: each one's Alias, or else its own."""
        self.children = tuple(children)
        self.cls = cls
        self.names = tuple(names)
        if names:
            self.name = cls.__name__
        else:
            self.name = f"tuple[{', '.join(child.name for child in children)}]"
        self.fixed = all(child.fixed for child in children)

    @property
    def is_pair(self) -> bool:
        """Whether this is a plain tuple of two, as a key with its value is."""
        return self.cls is tuple and len(self.children) == 2

    def _identity(self) -> object:
        return self.cls

    def fields(self, value: Any) -> tuple[Any, ...]:
        """Give the values of a record's fields. Raises BadValue if it is of another class or length."""
        if is_dataclass(self.cls):
            if type(value) is self.cls:
                return tuple(getattr(value, name) for name in self.names)
        elif isinstance(value, tuple) and (self.cls is tuple or type(value) in (tuple, self.cls)):
            if len(value) != len(self.children):
                raise self.type_error(value, f" of length {len(value)}")
            return value
        raise self.type_error(value)

    def build(self, fields: list[list[Any]]) -> list[Any]:
        """Make records, given the values of each field."""
        if is_dataclass(self.cls):  # Not through __init__: a __post_init__ that ran again could change the values.
            return decoders.objects(self.cls, self.names, fields)
        return decoders.tuples(self.cls, fields)

    def builder(self) -> Builder:
        trusted = self.cls if issubclass(self.cls, tuple) else None
        return StructBuilder([child.builder() for child in self.children], trusted, self.fields)

    def column(self, buffers: Any) -> Column:
        return Struct(*(child.column(taken) for child, taken in zip(self.children, buffers, strict=True)))

    def decode(self, column: Column) -> list[Any]:
        fields = [child.decode(field) for child, field in zip(self.children, fields_of(column), strict=True)]
        return self.build(fields)

    def plain(self, value: Any) -> list[Any]:
        return [child.plain(field) for child, field in zip(self.children, self.fields(value), strict=True)]

    def restore(self, plain: Any) -> Any:
        fields = [[child.restore(field)] for child, field in zip(self.children, plain, strict=True)]
        return self.build(fields)[0]

    def restore_all(self, plain: Iterable[Any]) -> Iterable[Any]:
        fields = list(zip(*plain, strict=True))
        if not fields:
            return []
        restored = [list(child.restore_all(field)) for child, field in zip(self.children, fields, strict=True)]
        return self.build(restored)

    def from_array(self, array: NDArray[Any]) -> Column:
        """Make a column of records from a structured array, or from an array with a column for each field.

        A structured array is read by name if it has this record's names, and by position if it has none of them.
        """
        array_names = array.dtype.names or ()
        names = self.labels if set(self.labels) <= set(array_names) else self.names
        if names and set(names) <= set(array_names):
            fields = [array[name] for name in names]
        elif array_names and len(array_names) == len(self.children) and set(self.names).isdisjoint(array_names):
            fields = [array[name] for name in array_names]
        elif not array_names and array.ndim >= 2 and array.shape[1] == len(self.children):
            fields = list(array.swapaxes(0, 1))
        elif array.dtype.kind == "O" or not len(array):
            return self.encode(array)
        else:
            raise BadValue(f"expected rows of {self.name}, got an array of shape {array.shape} and dtype {array.dtype}")
        return Struct(*(child.from_array(field) for child, field in zip(self.children, fields, strict=True)))

    def to_array(self, column: Column) -> NDArray[Any]:
        if not self.fixed:
            return super().to_array(column)
        arrays = [child.to_array(field) for child, field in zip(self.children, fields_of(column), strict=True)]
        names = self.names or [f"f{index}" for index in range(len(arrays))]
        named = list(zip(names, arrays, strict=True))
        result = np.empty(len(column), [(name, array.dtype, array.shape[1:]) for name, array in named])
        for name, array in named:
            result[name] = array
        return result

    def cast(self, source: DataType, column: Column) -> Column:
        if source is self:
            return column
        matches_field_by_field = (
            isinstance(source, StructType)
            and len(source.children) == len(self.children)
            and (tuple in (self.cls, source.cls) or self.cls is source.cls)
        )
        if not matches_field_by_field:
            return super().cast(source, column)
        fields = zip(self.children, source.children, fields_of(column), strict=True)
        return Struct(*(mine.cast(theirs, field) for mine, theirs, field in fields))


def pair_of(key: DataType, value: DataType) -> StructType:
    return StructType([key, value])


def is_named_tuple(cls: object) -> bool:
    """Tell whether a class is a NamedTuple. A subclass is not: it could construct or look up fields in another way."""
    return isinstance(cls, type) and cls.__bases__ == (tuple,) and hasattr(cls, "_fields")
