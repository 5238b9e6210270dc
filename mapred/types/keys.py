"""Keys in flat form: one 8-byte word or one byte string each, equal exactly when the keys are."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Blobs, Column, Fixed, array_of, blobs_of
from mapred.errors import UsageError
from mapred.kernels import strings as spans
from mapred.types.arrays import Vector
from mapred.types.datatype import Codec
from mapred.types.nested import AnyShape, Dictionary, Items, Nullable, Packed
from mapred.types.records import Record
from mapred.types.scalars import Real

Hashes: TypeAlias = NDArray[np.uint64]


class KeyCodec:
    """Flattens the columns of a key type, and restores them."""

    def __init__(self, codec: Codec) -> None:
        for part in codec.walk():
            if isinstance(part, Dictionary) or (isinstance(part, Items) and part.unordered):
                raise UsageError(f"{codec.name} cannot be a key: dicts and sets have no order; use a sorted tuple")
        self.codec = codec
        self._like = codec.empty()
        self._codecs = _leaf_codecs(codec)

    def flatten(self, column: Column) -> Column:
        leaves = zip(self._codecs, column.leaves(), strict=True)
        return flat_rows(column.with_leaves(_canonical(codec, leaf) for codec, leaf in leaves), self._like)

    def restore(self, flat: Column) -> Column:
        if not len(flat):
            return self._like
        likes = self._like.leaves()
        if _is_word(likes):
            return self._like.with_leaves(iter([Fixed(array_of(flat).view(array_of(likes[0]).dtype))]))
        blobs = blobs_of(flat)
        fields = [blobs.spans] if len(likes) == 1 else list(spans.unjoin(blobs.data, blobs.spans, len(likes)))
        leaves = (Blobs(blobs.data, field) for field in fields)
        return self._like.with_leaves(_unspanned(leaf, like) for leaf, like in zip(leaves, likes, strict=True))

    def decode(self, flat: Column) -> list[Any]:
        return self.codec.decode(self.restore(flat))

    def empty(self) -> Column:
        return self.flatten(self._like)


def flat_rows(column: Column, like: Column | None = None) -> Column:
    """Each row's bytes, as a word if the layout (of `like`, by default the column's own) is a single one."""
    leaves = column.leaves()
    if _is_word(leaves if like is None else like.leaves()):
        return Fixed(array_of(leaves[0]).view(np.uint64))
    fields = [leaf if isinstance(leaf, Blobs) else _spanned(leaf) for leaf in leaves]
    return fields[0] if len(fields) == 1 else Blobs(*spans.join([(f.data, f.spans) for f in fields]), dense=True)


def hashes_of(flat: Column) -> Hashes:
    if isinstance(flat, Blobs):
        return spans.hash_spans(flat.data, flat.spans)
    return spans.hash_words(array_of(flat))


def _is_word(leaves: list[Fixed | Blobs]) -> bool:
    return len(leaves) == 1 and isinstance(leaves[0], Fixed) and leaves[0].is_words


def _spanned(leaf: Fixed) -> Blobs:
    return Blobs.from_offsets(leaf.data, np.arange(len(leaf) + 1) * leaf.width)


def _unspanned(leaf: Blobs, like: Fixed | Blobs) -> Column:
    if isinstance(like, Blobs):
        return leaf
    shape = [size or -1 for size in like.array.shape[1:]]
    return Fixed(leaf.dense().data.view(like.array.dtype).reshape(len(leaf), *shape))


def _leaf_codecs(codec: Codec) -> list[Codec]:
    return [leaf for child in codec.children for leaf in _leaf_codecs(child)] if isinstance(codec, Record) else [codec]


def _canonical(codec: Codec, leaf: Column) -> Column:
    """One zero and one NaN."""
    if isinstance(leaf, Fixed):
        return Fixed(_canonical_array(leaf.array))
    if isinstance(codec, Packed) and any(isinstance(part, Real | Vector | AnyShape) for part in codec.walk()):
        return codec.encode(_canonical_value(codec, value) for value in codec.decode(leaf))
    return leaf


def _canonical_array(array: Any) -> Any:
    if array.dtype.kind not in "fc":
        return array
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(array), array.dtype.type(np.nan), array + 0)


def _canonical_value(codec: Codec, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(codec, Real | Vector | AnyShape):
        return _canonical_array(np.asarray(value))[... if isinstance(codec, AnyShape) else ()]
    if isinstance(codec, Nullable):
        return _canonical_value(codec.inner, value)
    if isinstance(codec, Items):
        return codec.cls(_canonical_value(codec.item, item) for item in value)
    if isinstance(codec, Record):
        return codec.build([tuple(map(_canonical_value, codec.children, codec.fields(value)))])[0]
    return value
