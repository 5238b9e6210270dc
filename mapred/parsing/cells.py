"""Cells of text as a column. A kernel takes the plain spellings, and Python each distinct one of the others."""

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

_TEMPORAL = {DateType: "date", TimestampType: "datetime", ZonedTimestampType: "instant"}
_TEMPORAL |= {TimeType: "time", DurationType: "duration"}


class Partial(NamedTuple):
    """What a quick conversion made of some cells."""

    done: Bools
    column: Column
    """The values of the cells that are done."""

    @staticmethod
    def nothing(datatype: DataType, count: int) -> "Partial":
        return Partial(np.zeros(count, np.bool_), datatype.empty())

    def filled_with(self, others: Column, picks: Any) -> Column:
        """A row for every cell. Those that are not done get `others[picks]`."""
        rows = np.cumsum(self.done) - 1
        rows[~self.done] = len(self.column) + picks
        return concat([self.column, others])[rows]

    def completed(self, datatype: DataType, cells: Binary, rule: Callable[[str], Any]) -> tuple[Column, dict[int, str]]:
        """The values of all cells, by `rule` for those not done, and what is wrong with each one that it refuses.

        The column lacks the rows that are refused.
        """
        if self.done.all():
            return self.column, {}
        rest, table = np.flatnonzero(~self.done), KeyTable(cells)
        ids, values, complaints = table.intern(cells[rest]), [], {}
        for index, text in enumerate(TEXT.decode(table.keys)):
            try:
                values.append(rule(text))
            except BadValue as error:
                complaints[index] = str(error)
        if not complaints:
            return self.filled_with(datatype.encode(values), ids), {}
        good = np.ones(len(table), np.bool_)
        good[list(complaints)] = False
        refused = ~good[ids]
        kept = Partial(np.delete(self.done, rest[refused]), self.column)
        column = kept.filled_with(datatype.encode(values), (np.cumsum(good) - 1)[ids[~refused]])
        return column, dict(
            zip(rest[refused].tolist(), map(complaints.__getitem__, ids[refused].tolist()), strict=True)
        )


def plain_scalars(
    datatype: DataType, cells: Binary, padding: str, decimal: str | None = None, dates: str | None = None
) -> Partial:
    """The numbers, times and UUIDs that are spelled in the plainest way, but for `padding` at their ends.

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
    return Partial(done, Primitive(values if done.all() else values[done]))
