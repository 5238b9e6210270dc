"""The results of a function, as a column of its declared type, or of one that the compiler finds."""

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.compiler import types
from mapred.compiler.buffers import Buffer, Buffers
from mapred.compiler.emitter import Emitter
from mapred.compiler.held_types import SCALAR_TYPES
from mapred.compiler.inputs import Inputs
from mapred.compiler.interface import RowCall, Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.types import (
    DECIMAL,
    FLOAT,
    INT,
    NONE,
    NumpyScalar,
    RecordType,
    Type,
    WideInt,
)
from mapred.compiler.values import Value
from mapred.compiler.writers import writer_for
from mapred.types import scalars
from mapred.types.annotations import datatype_for
from mapred.types.datatype import DataType
from mapred.types.inference import INFERRED_DECIMAL
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.strings import TEXT


class Outputs(Buffers):
    """Writes the code that stores a function's results, and makes a column of them after each run."""

    def __init__(self, e: Emitter, inputs: Inputs, call: RowCall) -> None:
        """Make the writers. If the call declares no type, only one `append` may follow, whose value sets the type."""
        super().__init__(e, inputs, gives_one=not call.many)
        self._root = writer_for(self, call.gives, (), self.rows) if call.gives else None
        self._selected: Buffer | None = None
        """The input's row of each result, if a filter may drop rows."""

    @property
    def datatype(self) -> DataType:
        return self._root.datatype if self._root else TEXT

    def select(self, row: Word) -> None:
        """Note the current row as the origin of the next result.

        If the row gives no result, the next row overwrites the note, so this takes no branch.
        """
        self._selected = Buffer(self.e, self.rows, np.int64)
        self._selected.store(self.rows.tally.get(), row)

    def append(self, value: Value) -> None:
        """Write the code that stores one result."""
        if self._root is None:
            self._root = writer_for(self, _sorting_alike(value.type), (), self.rows)
        position = self.rows.next_position() if self.gives_one else self.rows.claim()
        self._root.write(value, position)

    @property
    def writes_nothing(self) -> bool:
        """Whether each result is made of constants and of its record's own fields."""
        return self.gives_one and not any(extent.buffers for extent in self.extents)

    def column(self, arguments: Column, done: slice | Ints) -> Column:
        """Give the results of the last run, given the column that it read and the rows there that it has done."""
        self.done = done
        if self._selected:
            selected = self._selected.take()
            are_all = isinstance(done, slice) and len(selected) == done.stop - done.start
            if not are_all:
                self.done = selected
        return self._root.column(arguments) if self._root else self.datatype.empty()


def _sorting_alike(held_as: Type) -> DataType:
    """Find a declared type that holds the values of a compiled type, and sorts them in the same order."""
    if isinstance(held_as, types.Union):
        present = [each for each in held_as.alternatives if each is not NONE]
        if len(present) == 1:
            return OptionalType(_sorting_alike(present[0]))
        if set(present) <= {INT, FLOAT}:
            return OptionalType(scalars.FLOAT) if NONE in held_as.alternatives else scalars.FLOAT
    elif isinstance(held_as, RecordType) and held_as.fields and issubclass(held_as.python, tuple):
        return StructType(list(map(_sorting_alike, held_as.fields)))
    elif isinstance(held_as, types.ListPointer):
        return ListType(held_as.python, _sorting_alike(held_as.item.type))

    plain = held_as.plain if isinstance(held_as, NumpyScalar) else held_as
    if plain is DECIMAL:
        return INFERRED_DECIMAL
    if isinstance(plain, WideInt):
        return scalars.INT if plain.bounds.is_signed else datatype_for(np.uint64)
    for datatype, scalar in SCALAR_TYPES.items():
        if scalar is plain:
            return datatype
    raise Unsupported(f"a key that is a {held_as} is not compiled", "convert it to a number, text or a tuple of those")
