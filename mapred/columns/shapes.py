"""The shapes of the arrays in a column, which for Shape(None) only its rows can tell."""

from collections.abc import Iterator

from mapred.columns.column import Column, Primitive


def row_shapes(column: Column) -> list[tuple[int, ...]]:
    """Give the shape of a row in each column of arrays, at any depth. A shape that no row shows is all zeros."""
    if isinstance(column, Primitive) and column.array.ndim > 1:
        if column.array.size:
            return [column.array.shape[1:]]
        return [(0,) * (column.array.ndim - 1)]
    return [shape for child in column.children for shape in row_shapes(child)]


def with_row_shapes(column: Column, shapes: Iterator[tuple[int, ...]]) -> Column:
    """Give the same rows, with these shapes where the column did not know them. Raise BadValue if it has others."""
    if isinstance(column, Primitive) and column.array.ndim > 1:
        return column.with_row_shape(next(shapes))
    return column.with_children([with_row_shapes(child, shapes) for child in column.children])
