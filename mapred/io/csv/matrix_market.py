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
    """What the banner says of the other triangle: "symmetric", "skew-symmetric" or, if it is in the file, nothing."""
    if not has_banner(banner):
        raise BadValue("does not start with %%MatrixMarket; if it is an edge list with no size line, use --format text")
    words = banner.lower().split()
    if "coordinate" not in words:
        raise BadValue(f"{brief(banner)} is not a coordinate matrix; save a dense one as .npy")
    kind = next((word for word in words if word in _SYMMETRIES), "")
    qualifiers = words[words.index("coordinate") + 1 :]
    if not kind and len(qualifiers) > 1 and not {"general", "asymmetric", "unsymmetric"} & set(qualifiers):
        raise BadValue(f"{qualifiers[1]!r} in its banner is none of general, {', '.join(_SYMMETRIES)}; correct it")
    datatypes = [field.datatype for field in fields]
    if "complex" in words and [field.width for field in fields] == [1, 1, 1]:
        raise BadValue("is complex, so a third field alone would lose the imaginary parts; add a fourth")
    if kind and not (len(datatypes) > 1 and isinstance(datatypes[0], IntegerType) and datatypes[0] == datatypes[1]):
        raise BadValue(f"is {kind}, so a record must start with two integers, as tuple[int, int] does")
    if kind in ("skew-symmetric", "hermitian") and len(datatypes) > 2:
        signed = all(
            isinstance(datatype, FloatType | IntegerType) and datatype.dtype.kind != "u" for datatype in datatypes[2:]
        )
        if kind == "hermitian" or not signed:
            raise BadValue(f"is {kind}, and this type cannot mirror its values; read it as tuple[int, int]")
    return kind


def mirrored(column: Column, symmetry: str) -> tuple[Column, Ints]:
    """Each entry and then, unless it is on the diagonal, its mirror image. Also the row that each came from."""
    first, second = map(array_of, column.leaves()[:2])
    rows = np.repeat(np.arange(len(column)), 1 + (first != second))
    image = np.diff(rows, prepend=-1) == 0
    first, second = first[rows], second[rows]
    values: list[Column] = [leaf[rows] for leaf in column.leaves()[2:]]
    if symmetry == "skew-symmetric":
        values = [Primitive(np.where(image, -array, array)) for array in map(array_of, values)]
    ends = Primitive(np.where(image, second, first)), Primitive(np.where(image, first, second))
    return column.with_leaves(iter([*ends, *values])), rows
