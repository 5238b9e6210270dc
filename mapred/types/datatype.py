"""What every declared type can do."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from mapred.columns.column import Binary, Column
from mapred.errors import BadValue, OutOfRange, brief
from mapred.kernels.builders import BinaryBuilder, Builder

FEW_OBJECTS = 512
"""How many rows to hold as Python objects at once. More would keep the garbage collector busy."""
LONGEST_VALUE = 1 << 30
"""The most bytes in one encoded value, which keeps every message under MPI's 2 GiB."""


class DataType:  # Not an ABC, whose isinstance takes several times as long.
    """Turns Python values of one declared type into a column and back, refusing any that do not fit."""

    name: str
    """The type as an annotation spells it."""
    children: Sequence["DataType"] = ()
    fixed = False
    """Whether every value has the same width, so that a column can be seen as one numpy array."""

    comes_back_plain = False
    """Whether `restore` has nothing to do."""

    @abstractmethod
    def builder(self) -> Builder: ...

    @abstractmethod
    def column(self, buffers: Any) -> Column:
        """The column for what this type's builder gave."""

    @abstractmethod
    def decode(self, column: Column) -> list[Any]: ...

    @abstractmethod
    def plain(self, value: Any) -> Any:
        """Check a value and give it in the types that msgpack knows."""

    def restore(self, plain: Any) -> Any:
        """The inverse of `plain`."""
        return plain

    def restore_all(self, plain: Iterable[Any]) -> Iterable[Any]:
        return plain if self.comes_back_plain else map(self.restore, plain)

    def encode(self, values: Iterable[Any]) -> Column:
        builder = self.builder()
        builder.extend(values)
        return self.column(builder.take())

    def empty(self) -> Column:
        return self.encode(())

    def from_array(self, array: NDArray[Any]) -> Column:
        """A row for each entry of an array's first axis. It may share the array's memory."""
        return self.encode(array.tolist() if array.ndim == 1 and array.dtype.kind not in "mM" else array)

    def to_array(self, column: Column) -> NDArray[Any]:
        raise TypeError(f"{self.name} has no fixed width, so it has no array; iterate over it, or pick a field")

    def cast(self, source: "DataType", column: Column) -> Column:
        """Rows of another type as rows of this one, where each value fits."""
        return column if self == source else self.encode(source.decode(column))

    def compatible(self, other: "DataType") -> bool:
        """Whether a function declared with one of the two types may be given the other."""
        return (
            type(self) is type(other)
            and self._identity() == other._identity()
            and len(self.children) == len(other.children)
            and all(mine.compatible(theirs) for mine, theirs in zip(self.children, other.children, strict=True))
        )

    def _identity(self) -> object:
        """What, beside its class and its children, sets this type apart."""
        return self.name

    def walk(self) -> Iterable["DataType"]:
        """This type and all those inside it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def replaced(self, column: Column, kind: Any, change: Callable[[Any, Column], Column]) -> Column:
        """The column with `change(type, rows)` in place of the rows of each type of this kind, at any depth."""
        if isinstance(self, kind):
            return change(self, column)
        if not any(isinstance(part, kind) for part in self.walk()):
            return column
        return self._with_children(column, lambda child, rows: child.replaced(rows, kind, change))

    def _with_children(self, column: Column, change: Callable[["DataType", Column], Column]) -> Column:
        """The column with `change(type, rows)` in place of each column inside it. It does not see nulls' slots."""
        return column.with_children(list(map(change, self.children, column.children)))

    def too_long(self, nbytes: int) -> BadValue:
        return BadValue(f"a {self.name} of {nbytes:,} bytes is past the limit of 1 GiB; yield it in pieces")

    def null_error(self) -> BadValue:
        """For a null in a file or a frame, if this type is not optional."""
        return BadValue(f"expected {self.name}, got null; declare it as {self.name} | None")

    def type_error(self, value: object, why: str = "") -> BadValue:
        if value is None and not why:
            why = f"; to allow that, declare {self.name} | None"
        if not why and _are_namesakes(getattr(self, "cls", None), type(value)):
            why = _defined_again(type(value))
        return BadValue(f"expected {self.name}, got {brief(value)}{why or f' of type {type(value).__name__}'}")

    def remedy_for(self, other: "DataType", usual: str) -> str:
        """Give the end of a message which says that the two types differ, and might show them alike."""
        for mine, theirs in zip(self.walk(), other.walk(), strict=False):
            cls: Any = getattr(mine, "cls", None)
            if _are_namesakes(cls, getattr(theirs, "cls", None)):
                return _defined_again(cls)
        return f"; {usual}"

    def range_error(self, value: object, why: str) -> OutOfRange:
        return OutOfRange(*self.type_error(value, why).args)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, DataType) and self.name == other.name and self.compatible(other))

    def __hash__(self) -> int:
        return hash(self.name)


def _are_namesakes(first: type | None, second: type | None) -> bool:
    return first is not None and second is not None and first is not second and first.__name__ == second.__name__


def _defined_again(cls: type) -> str:
    return (
        f"; two classes are named {cls.__name__}, as when a notebook has defined one again; "
        "run the cells again that declare functions or make datasets with it"
    )


class VariableWidthType(DataType):
    """A type whose values are byte strings of any length."""

    @abstractmethod
    def to_bytes(self, value: Any) -> bytes: ...

    def _limited(self, value: Any) -> bytes:
        data = self.to_bytes(value)
        if len(data) > LONGEST_VALUE:
            raise self.too_long(len(data))
        return data

    def builder(self) -> Builder:
        return BinaryBuilder(False, self._limited, LONGEST_VALUE)

    def column(self, buffers: Any) -> Column:
        return Binary(*buffers, contiguous=True)
