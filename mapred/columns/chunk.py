"""What flows through a pipeline: a column, and where its rows came from."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from mapred.columns.column import Column

Origin: TypeAlias = Callable[[int], str]
"""Gives the "file:line" of a row. It may be slow, because it is called only to report an error."""


class Chunk(NamedTuple):
    column: Column
    origin: Origin | None = None
