"""`Batch`, a column of records with its type, and the functions that build one or take it apart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from mapred.batch import comparisons
from mapred.batch.frames import Frame, columns_of_frame, is_frame
from mapred.columns.column import Binary, Column, Primitive, Struct, array_of, binary_of, concat, fields_of
from mapred.columns.nested import Nullable
from mapred.errors import BadValue, brief
from mapred.kernels import text
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.casts import require_plain
from mapred.types.containers import NdArrayType
from mapred.types.datatype import DataType
from mapred.types.nested import required
from mapred.types.records import StructType, pair_of
from mapred.types.scalars import FloatType
from mapred.types.strings import TEXT
from mapred.types.temporal import DURATION

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
S = TypeVar("S", bound=np.generic)


class _Array:
    """A read-only numpy array of a batch of a fixed-width type. Records give a structured copy.

    >>> Batch.of(int, [1, 2, 3]).array * 2
    array([2, 4, 6])
    """

    # A descriptor, because a property cannot be overloaded.
    @overload
    def __get__(self, batch: Batch[bool], owner: object, /) -> NDArray[np.bool_]: ...
    @overload
    def __get__(self, batch: Batch[int], owner: object, /) -> NDArray[np.int64]: ...
    @overload
    def __get__(self, batch: Batch[float], owner: object, /) -> NDArray[np.float64]: ...
    @overload
    def __get__(self, batch: Batch[S], owner: object, /) -> NDArray[S]: ...
    @overload
    def __get__(self, batch: Batch[NDArray[S]], owner: object, /) -> NDArray[S]: ...
    @overload
    def __get__(self, batch: Batch[Any], owner: object, /) -> NDArray[Any]: ...
    def __get__(self, batch: Batch[Any] | None, owner: object, /) -> object:
        if batch is None:
            return self
        return read_only(batch._datatype.to_array(batch._column))


class Batch(Generic[T]):
    """An immutable column of records of type T, for functions that work on many records at once.

    Make one with `Batch.of`. A batch has a length, and can be iterated and indexed. `array` gives it to numpy.
    Comparing it with one value or with another batch gives a bool array, by the order of `sort`.

    >>> numbers = Batch.of(int, [3, 1, 4])
    >>> list(numbers[numbers > 2])
    [3, 4]
    """

    __slots__ = ("_column", "_datatype")
    array = _Array()

    def __init__(self, datatype: DataType, column: Column) -> None:
        self._datatype = datatype
        self._column = column

    @staticmethod
    def of(t: TypeForm[U], data: NDArray[Any] | Iterable[U] | Frame | None = None, /, **fields: object) -> Batch[U]:
        """Make a batch from rows, or from the fields of named records. An array or a frame is copied.

        Args:
            t: the type of one record
            data: the records, as an iterable, a batch, a frame, or an array with a row for each
            fields: in place of `data`, each field of a NamedTuple or a dataclass, as an array, a list, a batch, or
                one value for all records

        >>> list(Batch.of(float, np.array([0.5, 2.0])))
        [0.5, 2.0]
        >>> class Sale(NamedTuple):
        ...     shop: str
        ...     units: int
        >>> list(Batch.of(Sale, shop="north", units=[2, 5]))
        [Sale(shop='north', units=2), Sale(shop='north', units=5)]
        """
        datatype = datatype_for(t)
        if fields and data is None:
            return Batch(datatype, _from_fields(datatype, fields))
        if fields or data is None:
            raise TypeError("Batch.of takes a type and then either the rows, or the fields by name")
        return Batch._of(datatype, data)

    @staticmethod
    def _of(datatype: DataType, data: Any) -> Batch[Any]:
        """Make a batch from any of the kinds of `data` that `of` takes."""
        if isinstance(data, Batch):
            return Batch(datatype, datatype.cast(data._datatype, data._column))
        if isinstance(data, np.ndarray):
            return Batch(datatype, datatype.from_array(_copied(data, datatype)))
        if is_frame(data):
            return Batch(datatype, concat([datatype.empty(), *columns_of_frame(datatype, data)]))
        return Batch(datatype, datatype.encode(data))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the records as a table with the columns that a Parquet file would get.

        `pa.table(batch)`, `pl.DataFrame(batch)` and the like call this.
        """
        from mapred.batch.arrow.stream import to_stream

        return to_stream(self._datatype, self._column, requested_schema)

    def __len__(self) -> int:
        return len(self._column)

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self._datatype.decode, self._column.pieces()))

    @overload
    def __getitem__(self, index: str, /) -> Batch[Any]: ...
    @overload
    def __getitem__(self, index: int | np.integer[Any], /) -> T: ...
    @overload
    def __getitem__(self, index: slice | NDArray[np.bool_ | np.integer[Any]] | list[int], /) -> Batch[T]: ...
    def __getitem__(self, index: Any, /) -> Any:
        """Give one record by its position, or a batch by a slice, a mask, an array of positions or a field's name.

        >>> letters = Batch.of(str, ["a", "b", "c"])
        >>> letters[-1]
        'c'
        >>> list(letters[[2, 0]])
        ['c', 'a']
        """
        if isinstance(index, str):
            names = self._datatype.names if isinstance(self._datatype, StructType) else ()
            if index not in names:
                raise KeyError(f"{self._datatype.name} has no field {index!r}")
            return self._field(names.index(index))
        if isinstance(index, bool | np.bool_):
            raise TypeError("a batch is picked from by an array of bools, not by one bool")
        if isinstance(index, slice):
            return Batch(self._datatype, self._column[index])
        if isinstance(index, int | np.integer):
            row = range(len(self))[index]
            return self._datatype.decode(self._column[row : row + 1])[0]
        return Batch(self._datatype, self._column[self._positions(index)])

    def _positions(self, index: object) -> NDArray[Any]:
        """Give the positions that a mask or an array of positions picks. Any other index is an IndexError."""
        rows = np.asarray(index)
        count = len(self)
        if rows.dtype == bool and rows.shape == (count,):
            return np.flatnonzero(rows)
        if rows.shape == (0,):  # numpy makes floats of an empty list.
            return rows.astype(np.int64)

        are_integers = rows.ndim == 1 and rows.dtype.kind in "iu"
        if not are_integers or not -count <= rows.min() <= rows.max() < count:
            raise IndexError(f"{brief(index)} is not a mask or positions for a batch of {count}")
        return rows

    def _field(self, position: int) -> Batch[Any]:
        return Batch(self._datatype.children[position], fields_of(self._column)[position])

    def unzip(self: Batch[tuple[K, V]]) -> tuple[Batch[K], Batch[V]]:
        """Take a batch of pairs apart into its keys and its values, with no copy. `pairs` does the reverse.

        >>> words, counts = Batch.of(tuple[str, int], [("to", 2), ("be", 1)]).unzip()
        >>> list(words), list(counts)
        (['to', 'be'], [2, 1])
        """
        if not isinstance(self._datatype, StructType) or len(self._datatype.children) != 2:
            raise TypeError(f"unzip needs pairs, not {self._datatype.name}")
        return self._field(0), self._field(1)

    @property
    def valid(self) -> NDArray[np.bool_]:
        """A read-only bool array that is True for each record that is not None.

        >>> ages = Batch.of(int | None, [31, None, 7])
        >>> list(ages[ages.valid])
        [31, 7]
        """
        if isinstance(self._column, Nullable):
            return read_only(self._column.valid)
        return read_only(np.ones(len(self), np.bool_))

    @overload
    def fill(self: Batch[U | None], value: U, /) -> Batch[U]: ...
    @overload
    def fill(self, value: T, /) -> Batch[T]: ...
    def fill(self, value: Any, /) -> Batch[Any]:
        """Replace each None by `value`. The result has the type without `| None`, so `value` must be of that type.

        >>> Batch.of(int | None, [31, None, 7]).fill(0).array
        array([31,  0,  7])
        """
        datatype = required(self._datatype)
        column = self._column
        filler = datatype.encode([value])
        if not isinstance(column, Nullable):
            return self
        if isinstance(filler, Primitive) and filler.array.ndim == 1:
            return Batch(datatype, Primitive(np.where(column.valid, array_of(column.values), filler.array)))

        with_filler = concat([column.values, filler])
        rows = np.where(column.valid, np.arange(len(self)), -1)  # The filler is the last row.
        return Batch(datatype, with_filler[rows])

    def _compared(self, other: object) -> comparisons.Signs:
        """Give -1, 0 or 1 for each record, as it sorts before, with or after a value or the same row of a batch."""
        if isinstance(other, np.ndarray) and not isinstance(required(self._datatype), FixedArrayType | NdArrayType):
            raise TypeError("a batch is compared with a batch or one value; wrap an array with Batch.of(T, array)")
        if isinstance(other, Batch):
            return comparisons.with_column(self._datatype, self._column, other._datatype, other._column)
        return comparisons.with_value(self._datatype, self._column, other)

    def __eq__(self, other: object) -> NDArray[np.bool_]:  # type: ignore[override]
        return np.equal(self._compared(other), 0)

    def __ne__(self, other: object) -> NDArray[np.bool_]:  # type: ignore[override]
        return np.not_equal(self._compared(other), 0)

    def __lt__(self, other: object) -> NDArray[np.bool_]:
        return self._compared(other) < 0

    def __le__(self, other: object) -> NDArray[np.bool_]:
        return self._compared(other) <= 0

    def __gt__(self, other: object) -> NDArray[np.bool_]:
        return self._compared(other) > 0

    def __ge__(self, other: object) -> NDArray[np.bool_]:
        return self._compared(other) >= 0

    def __truediv__(self, divisor: NDArray[Any] | float) -> Batch[T]:
        """Divide floats, arrays of them or durations. None stays None.

        The divisor is one number, or an array with a number for each record.

        >>> list(Batch.of(float, [3.0, 8.0]) / np.array([2, 4]))
        [1.5, 2.0]
        """
        datatype = required(self._datatype)
        column = self._column
        is_numeric = isinstance(datatype, FloatType | FixedArrayType) and datatype.dtype.kind in "fcm"
        if not is_numeric and datatype != DURATION:
            raise TypeError(f"only floats, arrays of them and durations can be divided, not {self._datatype.name}")

        present = column.present() if isinstance(column, Nullable) else column
        dividends = array_of(present)
        divisors = np.broadcast_to(divisor, len(self))[self.valid]
        quotients = datatype.from_array((dividends.T / divisors).T)  # numpy broadcasts along the last axis.
        if isinstance(column, Nullable):
            quotients = Nullable.of_present(column.valid, quotients)
        return Batch(self._datatype, quotients)

    def __hash__(self) -> int:
        return id(self)

    def split(self: Batch[str]) -> Batch[str]:
        """Split every row at white space, as `str.split()` does, and give all the words in one batch.

        >>> list(Batch.of(str, ["to be", "", "or  not"]).split())
        ['to', 'be', 'or', 'not']
        """
        binary = self._text("split")
        return Batch(TEXT, Binary(binary.data, text.words(binary.data, binary.spans)))

    def lower(self: Batch[str]) -> Batch[str]:
        """Give each row in lower case, as `str.lower()` does.

        >>> list(Batch.of(str, ["To Be", "OR"]).lower())
        ['to be', 'or']
        """
        binary = self._text("lower")
        return Batch(TEXT, Binary(*text.lower(binary.data, binary.spans)))

    def _text(self, method: str) -> Binary:
        """Give the column for a method that needs text. Any other type is a TypeError that names the method."""
        if self._datatype != TEXT:
            raise TypeError(f"{method} needs a batch of str, not of {self._datatype.name}")
        return binary_of(self._column)

    def __deepcopy__(self, memo: object) -> Batch[T]:
        return self

    def __repr__(self) -> str:
        return f"<Batch[{self._datatype.name}] of {len(self)}: {brief(list(self[:7]))}>"


class Part(Generic[V]):
    """One piece of a key that may be split: it sees `all` the values and answers for `mine`."""

    def __init__(self, all: Batch[V], span: slice = slice(None)) -> None:
        self.all = all
        """Every value of the key, in the same order in every piece."""
        self.span = span
        """Which of them this piece answers for."""

    @property
    def mine(self) -> Batch[V]:
        """The values that this piece answers for, which are `all[span]`."""
        return self.all[self.span]


@overload
def pairs(keys: Batch[K], values: Batch[V], /) -> Batch[tuple[K, V]]: ...
@overload
def pairs(keys: Batch[K], values: V, /) -> Batch[tuple[K, V]]: ...
def pairs(keys: Batch[Any], values: Any, /) -> Batch[Any]:
    """Make a batch of (key, value) pairs, such as a mapper gives to `reduce`.

    Args:
        keys: the key of each pair
        values: a batch as long as `keys`, or one scalar that every key gets; wrap an array with `Batch.of`

    >>> words = Batch.of(str, ["to", "be"])
    >>> list(pairs(words, 1))
    [('to', 1), ('be', 1)]
    >>> list(pairs(words, Batch.of(float, [0.5, 2.0])))
    [('to', 0.5), ('be', 2.0)]
    """
    if not isinstance(keys, Batch) or isinstance(values, np.ndarray | list):
        raise TypeError("pairs takes two batches, or a batch and a scalar; wrap an array with Batch.of(T, array)")
    if isinstance(values, Batch):
        if len(keys) != len(values):
            raise BadValue(f"pairs got {len(keys)} keys and {len(values)} values")
        datatype = values._datatype
        column = values._column
    else:
        datatype = datatype_for(type(values))
        column = _repeated(datatype, values, len(keys))
    return Batch(pair_of(keys._datatype, datatype), Struct(keys._column, column))


def datatype_of(batch: object) -> DataType:
    """Give the record type of a batch that user code gave. Anything but a batch is a BadValue."""
    if not isinstance(batch, Batch):
        raise BadValue(f"expected a Batch, got {brief(batch)}; make one with Batch.of or pairs")
    return batch._datatype


def fields_of_batch(records: Batch[Any]) -> list[Batch[Any]]:
    """Give a batch for each field of some records."""
    return list(map(Batch, records._datatype.children, fields_of(records._column)))


def zipped(fields: Sequence[Batch[Any]]) -> Batch[Any]:
    """Make tuples of some batches of one length."""
    return Batch(StructType([field._datatype for field in fields]), Struct(*(field._column for field in fields)))


def column_of(batch: object, datatype: DataType) -> Column:
    """Give the rows of a batch that user code gave, cast to the type that it declared."""
    if not isinstance(batch, Batch):
        raise BadValue(f"expected a Batch[{datatype.name}], got {brief(batch)}; make one with Batch.of or pairs")
    return datatype.cast(batch._datatype, batch._column)


def _copied(rows: NDArray[Any], datatype: DataType) -> NDArray[Any]:
    """Copy an array of rows. Even a read-only array may be a view of a buffer that is written again."""
    # These subclasses only change how an array is indexed.
    # chararray goes by its name, as newer numpy warns of any use of the class.
    only_indexes_otherwise = isinstance(rows, np.matrix | np.recarray) or type(rows).__name__ == "chararray"
    if not only_indexes_otherwise:
        require_plain(rows, f"an array of {datatype.name}")
    if not rows.ndim:
        raise BadValue(f"expected an array of rows, got {brief(rows)}")

    is_one_row_repeated = len(rows) > 0 and rows.strides[0] == 0
    if is_one_row_repeated:
        return np.broadcast_to(np.array(rows[:1]), rows.shape)
    return np.array(rows, order="K")


def _repeated(datatype: DataType, value: object, count: int) -> Column:
    """Make a column that holds one value `count` times."""
    one = datatype.encode([value])
    if isinstance(one, Primitive):
        return one.repeated(count)
    return one[np.zeros(count, np.int64)]


def _from_fields(datatype: DataType, fields: dict[str, Any]) -> Column:
    """Make records from the keyword arguments of `Batch.of`. A field that is one value is repeated."""
    if not isinstance(datatype, StructType) or set(datatype.names) != fields.keys():
        raise BadValue(f"expected the fields of {datatype.name}, got {', '.join(fields)}")
    children = dict(zip(datatype.names, datatype.children, strict=True))

    columns = {
        name: Batch._of(children[name], given)._column
        for name, given in fields.items()
        if isinstance(given, Batch | np.ndarray | list)
    }
    lengths = set(map(len, columns.values()))
    if len(lengths) != 1:
        raise BadValue(f"the fields of {datatype.name} must have one length, but have {sorted(lengths) or 'none'}")

    count = lengths.pop()
    for name, child in children.items():
        if name not in columns:
            columns[name] = _repeated(child, fields[name], count)
    return Struct(*(columns[name] for name in children))


def read_only(array: NDArray[S]) -> NDArray[S]:
    """Give a view of an array that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view
