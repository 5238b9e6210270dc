"""The base class of all data types, which says what every declared type can do."""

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
    """Turns Python values of one declared type into a column and back, refusing any that do not fit.

    A value also has a plain form, made only of the types that msgpack knows. It is stored in that form inside a dict or
    a set.
    """

    name: str
    """The type as an annotation spells it."""
    children: Sequence["DataType"] = ()
    fixed = False
    """Whether every value has the same width, so that a column can be seen as one numpy array."""

    comes_back_plain = False
    """Whether the plain form of a value is also what comes back to the user, so that `restore` has nothing to do."""

    @abstractmethod
    def builder(self) -> Builder:
        """Make an empty builder, which checks values of this type and copies them into buffers."""

    @abstractmethod
    def column(self, buffers: Any) -> Column:
        """Make a column from the buffers that this type's builder gave."""

    @abstractmethod
    def decode(self, column: Column) -> list[Any]:
        """Give the Python value of each row of a column."""

    @abstractmethod
    def plain(self, value: Any) -> Any:
        """Check a value and give its plain form, in the types that msgpack knows."""

    def restore(self, plain: Any) -> Any:
        """Turn a plain form back into its value. This is the inverse of `plain`."""
        return plain

    def restore_all(self, plain: Iterable[Any]) -> Iterable[Any]:
        return plain if self.comes_back_plain else map(self.restore, plain)

    def encode(self, values: Iterable[Any]) -> Column:
        """Check Python values and put them in a column."""
        builder = self.builder()
        builder.extend(values)
        return self.column(builder.take())

    def empty(self) -> Column:
        """Give a column of this type with no rows."""
        return self.encode(())

    def from_array(self, array: NDArray[Any]) -> Column:
        """Make a column with a row for each entry of an array's first axis. It may share the array's memory."""
        if array.ndim == 1 and array.dtype.kind not in "mM":
            return self.encode(array.tolist())
        return self.encode(array)

    def to_array(self, column: Column) -> NDArray[Any]:
        """Give a column as one numpy array. Only a type that is `fixed` can."""
        raise TypeError(f"{self.name} has no fixed width, so it has no array; iterate over it, or pick a field")

    def cast(self, source: "DataType", column: Column) -> Column:
        """Convert a column of the type `source` to this type. Raises BadValue if a value does not fit."""
        return column if self == source else self.encode(source.decode(column))

    def compatible(self, other: "DataType") -> bool:
        """Tell whether a function declared with one of the two types may be given the other."""
        return (
            type(self) is type(other)
            and self._identity() == other._identity()
            and len(self.children) == len(other.children)
            and all(mine.compatible(theirs) for mine, theirs in zip(self.children, other.children, strict=True))
        )

    def _identity(self) -> object:
        """Give what sets this type apart from others, beside its class and its children."""
        return self.name

    def walk(self) -> Iterable["DataType"]:
        """Yield this type and all the types inside it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def replaced(self, column: Column, kind: Any, change: Callable[[Any, Column], Column]) -> Column:
        """Give the column with `change(type, rows)` in place of the rows of each type of a `kind`, at any depth.

        `kind` is a subclass of DataType, or a tuple of them.
        """
        if isinstance(self, kind):
            return change(self, column)
        if not any(isinstance(part, kind) for part in self.walk()):
            return column
        return self._with_children(column, lambda child, rows: child.replaced(rows, kind, change))

    def _with_children(self, column: Column, change: Callable[["DataType", Column], Column]) -> Column:
        """Give the column with `change(type, rows)` in place of each child. `change` does not see nulls' slots."""
        return column.with_children(list(map(change, self.children, column.children)))

    def too_long(self, nbytes: int) -> BadValue:
        """Make the error for a value that takes more than `LONGEST_VALUE` bytes."""
        return BadValue(f"a {self.name} of {nbytes:,} bytes is past the limit of 1 GiB; yield it in pieces")

    def null_error(self) -> BadValue:
        """Make the error for a null in a file or a frame, where this type is not optional."""
        return BadValue(f"expected {self.name}, got null; declare it as {self.name} | None")

    def type_error(self, value: object, why: str = "") -> BadValue:
        """Make the error for a value that does not fit this type. `why` ends the message, with its own punctuation."""
        if not why:
            why = self._usual_reason(value)
        return BadValue(f"expected {self.name}, got {brief(value)}{why}")

    def _usual_reason(self, value: object) -> str:
        """Give the end of the message about a value of the wrong class."""
        if value is None:
            return f"; to allow that, declare {self.name} | None"
        if _are_namesakes(getattr(self, "cls", None), type(value)):
            return _defined_again(type(value))
        return f" of type {type(value).__name__}"

    def remedy_for(self, other: "DataType", usual: str) -> str:
        """Give the end of a message which says that this type differs from another.

        It is the `usual` remedy, unless the types would look alike because two of their classes share a name.
        """
        for mine, theirs in zip(self.walk(), other.walk(), strict=False):
            cls: Any = getattr(mine, "cls", None)
            if _are_namesakes(cls, getattr(theirs, "cls", None)):
                return _defined_again(cls)
        return f"; {usual}"

    def range_error(self, value: object, why: str) -> OutOfRange:
        """Make the error for a value that is of the right class, but out of this type's range."""
        return OutOfRange(*self.type_error(value, why).args)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return isinstance(other, DataType) and self.name == other.name and self.compatible(other)

    def __hash__(self) -> int:
        return hash(self.name)


def _are_namesakes(first: type | None, second: type | None) -> bool:
    """Tell whether these are two different classes with one name."""
    if first is None or second is None:
        return False
    return first is not second and first.__name__ == second.__name__


def _defined_again(cls: type) -> str:
    """Give the end of a message about a class that has a namesake."""
    return (
        f"; two classes are named {cls.__name__}, as when a notebook has defined one again; "
        "run the cells again that declare functions or make datasets with it"
    )


class VariableWidthType(DataType):
    """A type whose values are byte strings of any length."""

    @abstractmethod
    def to_bytes(self, value: Any) -> bytes:
        """Check a value and give the bytes that its row holds."""

    def _limited(self, value: Any) -> bytes:
        """Do as `to_bytes`, but refuse a value of more than `LONGEST_VALUE` bytes."""
        data = self.to_bytes(value)
        if len(data) > LONGEST_VALUE:
            raise self.too_long(len(data))
        return data

    def builder(self) -> Builder:
        return BinaryBuilder(text=False, convert=self._limited, longest=LONGEST_VALUE)

    def column(self, buffers: Any) -> Column:
        return Binary(*buffers, contiguous=True)
