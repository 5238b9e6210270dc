"""Which types can be keys, and their columns as encoded keys."""

from typing import Any

from mapred.columns.column import Column
from mapred.columns.keys import decode_keys, encode_keys
from mapred.errors import UsageError
from mapred.types.containers import MapType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.documents import is_free_form


class KeyEncoder:
    """Turns the columns of a key type into encoded keys, and back."""

    def __init__(self, datatype: DataType) -> None:
        if any(isinstance(part, MapType | SetType) for part in datatype.walk()):
            raise UsageError(f"{datatype.name} cannot be a key: dicts and sets have no order; use a sorted tuple")
        if is_free_form(datatype):
            raise UsageError(f"{datatype.name} cannot be a key: it holds any JSON; pick a field, and declare its type")
        self.datatype = datatype
        self._like = datatype.empty()  # It shows `decode_keys` how a column of keys is laid out.

    def encode(self, column: Column) -> Column:
        return encode_keys(self.datatype.replaced(column, NdArrayType, NdArrayType.canonical))

    def decode(self, encoded: Column) -> Column:
        return decode_keys(encoded, self._like)

    def values(self, encoded: Column) -> list[Any]:
        """Give encoded keys as Python values."""
        return self.datatype.decode(self.decode(encoded))

    def empty(self) -> Column:
        """Give a column of encoded keys with no rows."""
        return self.encode(self._like)
