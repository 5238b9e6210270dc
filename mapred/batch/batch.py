"""Many records at once."""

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
    """A read-only numpy view of a batch of a fixed-width type. Records give a structured array."""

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
        return self if batch is None else read_only(batch._datatype.to_array(batch._column))


class Batch(Generic[T]):
    """An immutable column of records of type T. Make one with `Batch.of`."""

    __slots__ = ("_column", "_datatype")
    array = _Array()

    def __init__(self, datatype: DataType, column: Column) -> None:
        self._datatype, self._column = datatype, column

    @staticmethod
    def of(t: TypeForm[U], data: NDArray[Any] | Iterable[U] | Frame | None = None, /, **fields: object) -> Batch[U]:
        """A batch of type `t` from an array (a row for each entry of its first axis), items, a frame or a batch.

        A NamedTuple or a dataclass can instead be given by field, each as an array, a batch or one value for all.
        """
        datatype = datatype_for(t)
        if fields and data is None:
            return Batch(datatype, _from_fields(datatype, fields))
        if fields or data is None:
            raise TypeError("Batch.of takes a type and then either the rows, or the fields by name")
        return Batch._of(datatype, data)

    @staticmethod
    def _of(datatype: DataType, data: Any) -> Batch[Any]:
        if isinstance(data, Batch):
            return Batch(datatype, datatype.cast(data._datatype, data._column))
        if isinstance(data, np.ndarray):
            return Batch(datatype, datatype.from_array(_copied(data, datatype)))
        if is_frame(data):
            return Batch(datatype, concat([datatype.empty(), *columns_of_frame(datatype, data)]))
        return Batch(datatype, datatype.encode(data))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The records as a table, with the columns of a Parquet file, for `pa.table`, `pl.DataFrame` and the like."""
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
        """A record by position; a batch by slice, mask or index array; a field by name."""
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
        rows = np.asarray(index)
        if rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        elif rows.shape == (0,):
            rows = rows.astype(np.int64)
        elif rows.ndim != 1 or rows.dtype.kind not in "iu" or not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"{brief(index)} is not a mask or positions for a batch of {len(self)}")
        return Batch(self._datatype, self._column[rows])

    def _field(self, position: int) -> Batch[Any]:
        return Batch(self._datatype.children[position], fields_of(self._column)[position])

    def unzip(self: Batch[tuple[K, V]]) -> tuple[Batch[K], Batch[V]]:
        """The keys and the values of a batch of pairs."""
        if not isinstance(self._datatype, StructType) or len(self._datatype.children) != 2:
            raise TypeError(f"unzip needs pairs, not {self._datatype.name}")
        return self._field(0), self._field(1)

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which records are not None."""
        return read_only(self._column.valid if isinstance(self._column, Nullable) else np.ones(len(self), np.bool_))

    @overload
    def fill(self: Batch[U | None], value: U, /) -> Batch[U]: ...
    @overload
    def fill(self, value: T, /) -> Batch[T]: ...
    def fill(self, value: Any, /) -> Batch[Any]:
        """The records with `value` in place of each None, as the type without `| None`."""
        datatype, column = required(self._datatype), self._column
        filler = datatype.encode([value])
        if not isinstance(column, Nullable):
            return self
        if isinstance(filler, Primitive) and filler.array.ndim == 1:
            return Batch(datatype, Primitive(np.where(column.valid, array_of(column.values), filler.array)))
        return Batch(datatype, concat([column.values, filler])[np.where(column.valid, np.arange(len(self)), -1)])

    def _compared(self, other: object) -> comparisons.Signs:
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
        """Floats, arrays of them or durations, each divided by its number. None stays None."""
        datatype, column = required(self._datatype), self._column
        numeric = isinstance(datatype, FloatType | FixedArrayType) and datatype.dtype.kind in "fcm"
        if not numeric and datatype != DURATION:
            raise TypeError(f"only floats, arrays of them and durations can be divided, not {self._datatype.name}")
        dividends = array_of(column.present() if isinstance(column, Nullable) else column)
        divisors = np.broadcast_to(divisor, len(self))[self.valid]
        quotients = datatype.from_array((dividends.T / divisors).T)
        return Batch(
            self._datatype, Nullable.of_present(column.valid, quotients) if isinstance(column, Nullable) else quotients
        )

    def __hash__(self) -> int:
        return id(self)

    def split(self: Batch[str]) -> Batch[str]:
        """All the words of all the rows, as `str.split()` finds them."""
        binary = self._text("split")
        return Batch(TEXT, Binary(binary.data, text.words(binary.data, binary.spans)))

    def lower(self: Batch[str]) -> Batch[str]:
        """`str.lower()` of each row."""
        binary = self._text("lower")
        return Batch(TEXT, Binary(*text.lower(binary.data, binary.spans)))

    def _text(self, method: str) -> Binary:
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
        return self.all[self.span]


@overload
def pairs(keys: Batch[K], values: Batch[V], /) -> Batch[tuple[K, V]]: ...
@overload
def pairs(keys: Batch[K], values: V, /) -> Batch[tuple[K, V]]: ...
def pairs(keys: Batch[Any], values: Any, /) -> Batch[Any]:
    """Pair each key with its value, or with one scalar for all."""
    if not isinstance(keys, Batch) or isinstance(values, np.ndarray | list):
        raise TypeError("pairs takes two batches, or a batch and a scalar; wrap an array with Batch.of(T, array)")
    if isinstance(values, Batch):
        if len(keys) != len(values):
            raise BadValue(f"pairs got {len(keys)} keys and {len(values)} values")
        datatype, column = values._datatype, values._column
    else:
        datatype = datatype_for(type(values))
        column = _repeated(datatype, values, len(keys))
    return Batch(pair_of(keys._datatype, datatype), Struct(keys._column, column))


def datatype_of(batch: object) -> DataType:
    """The type of a batch that user code gave."""
    if not isinstance(batch, Batch):
        raise BadValue(f"expected a Batch, got {brief(batch)}; make one with Batch.of or pairs")
    return batch._datatype


def fields_of_batch(records: Batch[Any]) -> list[Batch[Any]]:
    return list(map(Batch, records._datatype.children, fields_of(records._column)))


def zipped(fields: Sequence[Batch[Any]]) -> Batch[Any]:
    """Make tuples of some batches of one length."""
    return Batch(StructType([field._datatype for field in fields]), Struct(*(field._column for field in fields)))


def column_of(batch: object, datatype: DataType) -> Column:
    """The rows of a batch that user code gave, as the type that it declared."""
    if not isinstance(batch, Batch):
        raise BadValue(f"expected a Batch[{datatype.name}], got {brief(batch)}; make one with Batch.of or pairs")
    return datatype.cast(batch._datatype, batch._column)


def _copied(rows: NDArray[Any], datatype: DataType) -> NDArray[Any]:
    """Even a read-only array may be a view of a buffer that is written again."""
    # These only change how it is indexed. The last goes by its name, as newer numpy warns of any use of the class.
    if not isinstance(rows, np.matrix | np.recarray) and type(rows).__name__ != "chararray":
        require_plain(rows, f"an array of {datatype.name}")
    if not rows.ndim:
        raise BadValue(f"expected an array of rows, got {brief(rows)}")
    if len(rows) and not rows.strides[0]:
        return np.broadcast_to(np.array(rows[:1]), rows.shape)
    return np.array(rows, order="K")


def _repeated(datatype: DataType, value: object, count: int) -> Column:
    one = datatype.encode([value])
    return one.repeated(count) if isinstance(one, Primitive) else one[np.zeros(count, np.int64)]


def _from_fields(datatype: DataType, fields: dict[str, Any]) -> Column:
    if not isinstance(datatype, StructType) or set(datatype.names) != fields.keys():
        raise BadValue(f"expected the fields of {datatype.name}, got {', '.join(fields)}")
    children = dict(zip(datatype.names, datatype.children, strict=True))
    many = {
        name: Batch._of(children[name], v)._column
        for name, v in fields.items()
        if isinstance(v, Batch | np.ndarray | list)
    }
    if len(lengths := set(map(len, many.values()))) != 1:
        raise BadValue(f"the fields of {datatype.name} must have one length, but have {sorted(lengths) or 'none'}")
    count = lengths.pop()
    return Struct(*(many[name] if name in many else _repeated(c, fields[name], count) for name, c in children.items()))


def read_only(array: NDArray[S]) -> NDArray[S]:
    view = array.view()
    view.flags.writeable = False
    return view
