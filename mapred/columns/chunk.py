"""What flows through a pipeline: a column, and where its rows came from."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from mapred.columns.column import Column

Origin: TypeAlias = Callable[[int], str]
"""Gives the "file:line" of a row. It may be slow, because it is called only to report an error."""


class Chunk(NamedTuple):
    """A column on its way through a pipeline, with the file and line of its rows if those are known."""

    column: Column
    origin: Origin | None = None
