"""The shapes of the arrays in a column, which for Shape(None) only its rows can tell."""

from collections.abc import Iterator

from mapred.columns.column import Column, Primitive


def row_shapes(column: Column) -> list[tuple[int, ...]]:
    """The shape of a row in each column of arrays, at any depth. It is zeros where no row shows it."""
    if isinstance(column, Primitive) and column.array.ndim > 1:
        return [column.array.shape[1:] if column.array.size else (0,) * (column.array.ndim - 1)]
    return [shape for child in column.children for shape in row_shapes(child)]


def with_row_shapes(column: Column, shapes: Iterator[tuple[int, ...]]) -> Column:
    """The same rows, with these shapes where it did not know them. Raises BadValue if it has others."""
    if isinstance(column, Primitive) and column.array.ndim > 1:
        return column.with_row_shape(next(shapes))
    return column.with_children([with_row_shapes(child, shapes) for child in column.children])
