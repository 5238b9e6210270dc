"""Converting cells of text to a column.

A kernel converts the cells that are plainly spelled. Python converts the others, once for each distinct text.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Binary, Bools, Column, Primitive, concat
from mapred.columns.group_ids import KeyTable
from mapred.errors import BadValue
from mapred.kernels import parse
from mapred.types.datatype import DataType
from mapred.types.decimals import INT128, DecimalType
from mapred.types.scalars import FloatType, IntegerType
from mapred.types.strings import TEXT, UuidType
from mapred.types.temporal import DateType, DurationType, TemporalType, TimestampType, TimeType, ZonedTimestampType

_TEMPORAL = {
    DateType: "date",
    TimestampType: "datetime",
    ZonedTimestampType: "instant",
    TimeType: "time",
    DurationType: "duration",
}
"""What the kernel calls each of these types."""


class Partial(NamedTuple):
    """What a quick conversion made of some cells."""

    done: Bools
    """For each cell, whether it was converted."""
    column: Column
    """The values of the cells that are done."""

    @staticmethod
    def nothing(datatype: DataType, count: int) -> "Partial":
        """Give the result in which none of `count` cells is done."""
        return Partial(np.zeros(count, np.bool_), datatype.empty())

    def filled_with(self, others: Column, picks: Any) -> Column:
        """Give a column with a row for every cell. The cells that are not done get `others[picks]`."""
        rows = np.cumsum(self.done) - 1
        rows[~self.done] = len(self.column) + picks
        return concat([self.column, others])[rows]

    def completed(self, datatype: DataType, cells: Binary, rule: Callable[[str], Any]) -> tuple[Column, dict[int, str]]:
        """Convert the cells that are not done, by calling `rule` on each distinct text.

        It gives the values of all cells but those that `rule` refuses, and for each refused row what is wrong with it.
        """
        if self.done.all():
            return self.column, {}

        rest = np.flatnonzero(~self.done)
        texts = KeyTable(cells)
        text_ids = texts.intern(cells[rest])
        values = []
        complaints = {}
        for text_id, text in enumerate(TEXT.decode(texts.keys)):
            try:
                values.append(rule(text))
            except BadValue as error:
                complaints[text_id] = str(error)
        if not complaints:
            return self.filled_with(datatype.encode(values), text_ids), {}

        is_good_text = np.ones(len(texts), np.bool_)
        is_good_text[list(complaints)] = False
        refused = ~is_good_text[text_ids]
        value_of_text = np.cumsum(is_good_text) - 1  # `values` has no place for a text that was refused.
        kept = Partial(np.delete(self.done, rest[refused]), self.column)
        column = kept.filled_with(datatype.encode(values), value_of_text[text_ids[~refused]])

        reasons = map(complaints.__getitem__, text_ids[refused].tolist())
        return column, dict(zip(rest[refused].tolist(), reasons, strict=True))


def plain_scalars(
    datatype: DataType, cells: Binary, padding: str, decimal: str | None = None, dates: str | None = None
) -> Partial:
    """Convert the numbers, times and UUIDs that are spelled in the plainest way, but for `padding` at their ends.

    `decimal` is the decimal mark, and `dates` a strptime pattern, which leaves dates to Python.
    It takes nothing that the rules in Python refuse or read otherwise, so a value never depends on its neighbours.
    """

    def parsed(kind: str, dtype: Any, scale: int = 0) -> tuple[Any, Bools]:
        data, done = parse.cells(kind, cells.data, cells.spans, ord(padding), ord(decimal or "."), scale)
        return data.view(dtype), done

    if isinstance(datatype, IntegerType):
        values, done = parsed("integer", np.int64)
        if datatype.dtype != np.int64:
            done &= (values >= datatype.least) & (values <= datatype.most)
            values = values.astype(datatype.dtype)
    elif isinstance(datatype, FloatType):
        values, done = parsed("real", np.float64)
        if datatype.dtype != np.float64:
            done &= np.abs(values) <= np.finfo(datatype.dtype).max
            values = np.where(done, values, 0).astype(datatype.dtype)
    elif isinstance(datatype, DecimalType):
        values, done = parsed("decimal", INT128, datatype.scale)
        done &= datatype.holds(Primitive(values))
    elif isinstance(datatype, TemporalType) and not (dates and datatype.dtype.kind == "M"):
        values, done = parsed(_TEMPORAL[type(datatype)], np.int64)
        done &= (values >= datatype.least) & (values <= datatype.most)
        values = values.view(datatype.dtype)
    elif isinstance(datatype, UuidType):
        values, done = parsed("uuid", INT128)
        data = values[done].view(np.uint8)
        return Partial(done, Binary.from_offsets(data, np.arange(0, len(data) + 1, INT128.itemsize)))
    else:
        return Partial.nothing(datatype, len(cells))

    if not done.all():
        values = values[done]
    return Partial(done, Primitive(values))
