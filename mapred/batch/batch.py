"""Many records at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Blobs, Column, Fixed, Struct, blobs_of, fields_of
from mapred.errors import BadValue, brief
from mapred.kernels import text
from mapred.types.annotations import codec_for
from mapred.types.datatype import Codec
from mapred.types.records import Record, pair_of
from mapred.types.strings import TEXT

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
        return self if batch is None else read_only(batch._codec.to_array(batch._column))


class Batch(Generic[T]):
    """An immutable column of records of type T. Make one with `Batch.of`."""

    __slots__ = ("_codec", "_column", "_origin")
    array = _Array()

    def __init__(self, codec: Codec, column: Column, origin: Callable[[int], str] | None = None) -> None:
        self._codec, self._column = codec, column
        self._origin = origin  # "file:line" of a row; called only to report an error.

    @staticmethod
    def of(t: TypeForm[U], data: NDArray[Any] | Iterable[U] | None = None, /, **fields: object) -> Batch[U]:
        """A batch of type `t` from an array (a row for each entry of its first axis), from items or from a batch.

        A NamedTuple or a dataclass can instead be given by field, each as an array, a batch or one value for all.
        """
        codec = codec_for(t)
        if fields and data is None:
            return Batch(codec, _from_fields(codec, fields))
        if fields or data is None:
            raise TypeError("Batch.of takes a type and then either the rows, or the fields by name")
        return Batch._of(codec, data)

    @staticmethod
    def _of(codec: Codec, data: NDArray[Any] | Iterable[Any]) -> Batch[Any]:
        if isinstance(data, Batch):
            return Batch(codec, codec.adopt(data._codec, data._column))
        if isinstance(data, np.ma.MaskedArray) or (isinstance(data, np.ndarray) and not data.ndim):
            raise BadValue(f"expected an array of rows with no mask, got {brief(data)}")
        if isinstance(data, np.ndarray):
            # The caller may write to the array later.
            return Batch(codec, codec.from_array(np.array(data, order="K") if data.flags.writeable else data))
        return Batch(codec, codec.encode(data))

    def __len__(self) -> int:
        return len(self._column)

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self._codec.decode, self._column.pieces()))

    @overload
    def __getitem__(self, index: str, /) -> Batch[Any]: ...
    @overload
    def __getitem__(self, index: int | np.integer[Any], /) -> T: ...
    @overload
    def __getitem__(self, index: slice | NDArray[np.bool_ | np.integer[Any]] | list[int], /) -> Batch[T]: ...
    def __getitem__(self, index: Any, /) -> Any:
        """A record by position; a batch by slice, mask or index array; a field by name."""
        if isinstance(index, str):
            names = self._codec.names if isinstance(self._codec, Record) else ()
            if index not in names:
                raise KeyError(f"{self._codec.name} has no field {index!r}")
            return self._field(names.index(index))
        if isinstance(index, slice):
            return Batch(self._codec, self._column[index])
        if isinstance(index, int | np.integer):
            row = range(len(self))[index]
            return self._codec.decode(self._column[row : row + 1])[0]
        rows = np.asarray(index)
        if rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        elif rows.shape == (0,):
            rows = rows.astype(np.int64)
        elif rows.ndim != 1 or rows.dtype.kind not in "iu" or not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"{brief(index)} is not a mask or positions for a batch of {len(self)}")
        return Batch(self._codec, self._column[rows])

    def _field(self, position: int) -> Batch[Any]:
        return Batch(self._codec.children[position], fields_of(self._column)[position])

    def unzip(self: Batch[tuple[K, V]]) -> tuple[Batch[K], Batch[V]]:
        """The keys and the values of a batch of pairs."""
        if not isinstance(self._codec, Record) or len(self._codec.children) != 2:
            raise TypeError(f"unzip needs pairs, not {self._codec.name}")
        return self._field(0), self._field(1)

    def split(self: Batch[str]) -> Batch[str]:
        """All the words of all the rows, as `str.split()` finds them."""
        blobs = self._text("split")
        return Batch(TEXT, Blobs(blobs.data, text.words(blobs.data, blobs.spans)))

    def lower(self: Batch[str]) -> Batch[str]:
        """`str.lower()` of each row."""
        blobs = self._text("lower")
        return Batch(TEXT, Blobs(*text.lower(blobs.data, blobs.spans)))

    def _text(self, method: str) -> Blobs:
        if self._codec != TEXT:
            raise TypeError(f"{method} needs a batch of str, not of {self._codec.name}")
        return blobs_of(self._column)

    def __deepcopy__(self, memo: object) -> Batch[T]:
        return self

    def __repr__(self) -> str:
        return f"<Batch[{self._codec.name}] of {len(self)}: {brief(list(self[:7]))}>"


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
        codec, column = values._codec, values._column
    else:
        codec = codec_for(type(values))
        column = _repeated(codec, values, len(keys))
    return Batch(pair_of(keys._codec, codec), Struct(keys._column, column))


def _repeated(codec: Codec, value: object, count: int) -> Column:
    one = codec.encode([value])
    return one.repeated(count) if isinstance(one, Fixed) else one[np.zeros(count, np.int64)]


def _from_fields(codec: Codec, fields: dict[str, Any]) -> Column:
    if not isinstance(codec, Record) or set(codec.names) != fields.keys():
        raise BadValue(f"expected the fields of {codec.name}, got {', '.join(fields)}")
    children = dict(zip(codec.names, codec.children, strict=True))
    many = {
        name: Batch._of(children[name], v)._column
        for name, v in fields.items()
        if isinstance(v, Batch | np.ndarray | list)
    }
    if len(lengths := set(map(len, many.values()))) != 1:
        raise BadValue(f"the fields of {codec.name} must have one length, but have {sorted(lengths) or 'none'}")
    count = lengths.pop()
    return Struct(*(many[name] if name in many else _repeated(c, fields[name], count) for name, c in children.items()))


def read_only(array: NDArray[S]) -> NDArray[S]:
    view = array.view()
    view.flags.writeable = False
    return view
