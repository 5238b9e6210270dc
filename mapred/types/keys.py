"""Encoding keys of any type as one 8-byte word or one byte string each, equal exactly when the keys are."""

from typing import Any

import numpy as np

from mapred.columns.column import Binary, Column, Primitive, array_of, binary_of
from mapred.columns.keys import encode_rows, is_word
from mapred.errors import UsageError
from mapred.kernels import strings
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.nested import ListType, MapType, MsgpackType, NdArrayType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import FloatType


class KeyEncoder:
    """Turns the columns of a key type into encoded keys, and back."""

    def __init__(self, datatype: DataType) -> None:
        for part in datatype.walk():
            if isinstance(part, MapType) or (isinstance(part, ListType) and part.unordered):
                raise UsageError(f"{datatype.name} cannot be a key: dicts and sets have no order; use a sorted tuple")
        self.datatype = datatype
        self._like = datatype.empty()
        self._datatypes = _leaf_types(datatype)

    def encode(self, column: Column) -> Column:
        leaves = zip(self._datatypes, column.leaves(), strict=True)
        return encode_rows(column.with_leaves(_canonical(datatype, leaf) for datatype, leaf in leaves), self._like)

    def decode(self, encoded: Column) -> Column:
        if not len(encoded):
            return self._like
        likes = self._like.leaves()
        if is_word(likes):
            return self._like.with_leaves(iter([Primitive(array_of(encoded).view(array_of(likes[0]).dtype))]))
        binary = binary_of(encoded)
        fields = [binary.spans] if len(likes) == 1 else list(strings.unjoin(binary.data, binary.spans, len(likes)))
        leaves = (Binary(binary.data, field) for field in fields)
        return self._like.with_leaves(_unspanned(leaf, like) for leaf, like in zip(leaves, likes, strict=True))

    def values(self, encoded: Column) -> list[Any]:
        return self.datatype.decode(self.decode(encoded))

    def empty(self) -> Column:
        return self.encode(self._like)


def _unspanned(leaf: Binary, like: Primitive | Binary) -> Column:
    if isinstance(like, Binary):
        return leaf
    shape = [size or -1 for size in like.array.shape[1:]]
    return Primitive(leaf.dense().data.view(like.array.dtype).reshape(len(leaf), *shape))


def _leaf_types(datatype: DataType) -> list[DataType]:
    return (
        [leaf for child in datatype.children for leaf in _leaf_types(child)]
        if isinstance(datatype, StructType)
        else [datatype]
    )


def _canonical(datatype: DataType, leaf: Column) -> Column:
    """One zero and one NaN."""
    if isinstance(leaf, Primitive):
        return Primitive(_canonical_array(leaf.array))
    if isinstance(datatype, MsgpackType) and any(
        isinstance(part, FloatType | FixedArrayType | NdArrayType) for part in datatype.walk()
    ):
        return datatype.encode(_canonical_value(datatype, value) for value in datatype.decode(leaf))
    return leaf


def _canonical_array(array: Any) -> Any:
    if array.dtype.kind not in "fc":
        return array
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(array), array.dtype.type(np.nan), array + 0)


def _canonical_value(datatype: DataType, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(datatype, FloatType | FixedArrayType | NdArrayType):
        return _canonical_array(np.asarray(value))[... if isinstance(datatype, NdArrayType) else ()]
    if isinstance(datatype, OptionalType):
        return _canonical_value(datatype.inner, value)
    if isinstance(datatype, ListType):
        return datatype.cls(_canonical_value(datatype.item, item) for item in value)
    if isinstance(datatype, StructType):
        return datatype.build([tuple(map(_canonical_value, datatype.children, datatype.fields(value)))])[0]
    return value
