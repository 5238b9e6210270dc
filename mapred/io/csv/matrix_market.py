"""What sets a Matrix Market file apart from other edge lists: a banner, by which it may hold only one triangle."""

from collections.abc import Sequence

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, array_of
from mapred.errors import BadValue, brief
from mapred.types.fields import Field
from mapred.types.scalars import FloatType, IntegerType

_SYMMETRIES = ("symmetric", "skew-symmetric", "hermitian")


def has_banner(line: str) -> bool:
    return line.startswith("%") and line.lstrip("% ").lower().startswith("matrixmarket")


def symmetry(banner: str, fields: Sequence[Field]) -> str:
    """Check a banner against the record's fields, and give the symmetry by which a triangle is left out.

    That is "symmetric", "skew-symmetric" or "hermitian". It is "" if the file holds the whole matrix.
    """
    if not has_banner(banner):
        raise BadValue("does not start with %%MatrixMarket; if it is an edge list with no size line, use --format text")
    words = banner.lower().split()
    if "coordinate" not in words:
        raise BadValue(f"{brief(banner)} is not a coordinate matrix; save a dense one as .npy")

    kind = next((word for word in words if word in _SYMMETRIES), "")
    qualifiers = words[words.index("coordinate") + 1 :]
    is_general = bool({"general", "asymmetric", "unsymmetric"} & set(qualifiers))
    if not kind and len(qualifiers) > 1 and not is_general:
        raise BadValue(f"{qualifiers[1]!r} in its banner is none of general, {', '.join(_SYMMETRIES)}; correct it")

    if "complex" in words and [field.width for field in fields] == [1, 1, 1]:
        raise BadValue("is complex, so a third field alone would lose the imaginary parts; add a fourth")
    if kind:
        _require_mirrorable(kind, fields)
    return kind


def _require_mirrorable(kind: str, fields: Sequence[Field]) -> None:
    """Refuse a record type that cannot hold the mirror images of the entries, under this kind of symmetry."""
    datatypes = [field.datatype for field in fields]
    if not (len(datatypes) > 1 and isinstance(datatypes[0], IntegerType) and datatypes[0] == datatypes[1]):
        raise BadValue(f"is {kind}, so a record must start with two integers, as tuple[int, int] does")

    values = datatypes[2:]
    if kind in ("skew-symmetric", "hermitian") and values:
        are_signed = all(isinstance(value, FloatType | IntegerType) and value.dtype.kind != "u" for value in values)
        if kind == "hermitian" or not are_signed:
            raise BadValue(f"is {kind}, and this type cannot mirror its values; read it as tuple[int, int]")


def mirrored(column: Column, symmetry: str) -> tuple[Column, Ints]:
    """Put each entry's mirror image after it, except on the diagonal. Also give the row that each came from."""
    first, second = map(array_of, column.leaves()[:2])
    rows = np.repeat(np.arange(len(column)), 1 + (first != second))
    is_image = np.diff(rows, prepend=-1) == 0
    first = first[rows]
    second = second[rows]

    values: list[Column] = [leaf[rows] for leaf in column.leaves()[2:]]
    if symmetry == "skew-symmetric":
        values = [Primitive(np.where(is_image, -array, array)) for array in map(array_of, values)]
    new_first = Primitive(np.where(is_image, second, first))
    new_second = Primitive(np.where(is_image, first, second))
    return column.with_leaves(iter([new_first, new_second, *values])), rows
