"""Rows as encoded keys, which are one 8-byte word or one byte string each, and their hashes."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Column, Primitive, array_of
from mapred.kernels import strings

Hashes: TypeAlias = NDArray[np.uint64]


def encode_rows(column: Column, like: Column | None = None) -> Column:
    """Each row's bytes, as a word if the layout (of `like`, by default the column's own) is a single one."""
    leaves = column.leaves()
    if is_word(leaves if like is None else like.leaves()):
        return Primitive(array_of(leaves[0]).view(np.uint64))
    fields = [leaf if isinstance(leaf, Binary) else _spanned(leaf) for leaf in leaves]
    return fields[0] if len(fields) == 1 else Binary(*strings.join([(f.data, f.spans) for f in fields]), dense=True)


def hashes_of(encoded: Column) -> Hashes:
    if isinstance(encoded, Binary):
        return strings.hash_spans(encoded.data, encoded.spans)
    return strings.hash_words(array_of(encoded))


def is_word(leaves: list[Primitive | Binary]) -> bool:
    """Whether keys with these leaves are encoded as a word."""
    return len(leaves) == 1 and isinstance(leaves[0], Primitive) and leaves[0].is_words


def _spanned(leaf: Primitive) -> Binary:
    return Binary.from_offsets(leaf.data, np.arange(len(leaf) + 1) * leaf.width)
