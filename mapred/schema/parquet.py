"""The types of a Parquet file's columns. Its footer says where nulls are or, where it does not, its first rows do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import BINARIES, STRINGS, is_list
from mapred.batch.arrow.table import range_indexes
from mapred.errors import UsageError, brief
from mapred.io.filesystem import arrow_file
from mapred.io.parquet.decoding import open_reader
from mapred.io.parquet.reader import explaining_damage
from mapred.schema import guess
from mapred.schema.guess import FileGuess, Guess
from mapred.schema.sampling import Sampler
from mapred.types.decimals import MOST_DIGITS
from mapred.types.temporal import Zone

_BATCH_ROWS = 256
_BUFFER_BYTES = 1 << 20
_NANOSECONDS_PER_MICROSECOND = 1000
_BY_TEST = {
    pa.types.is_boolean: guess.BOOL,
    pa.types.is_uint64: guess.UINT64,
    pa.types.is_integer: guess.INT,
    pa.types.is_floating: guess.FLOAT,
    pa.types.is_date: guess.DATE,
    pa.types.is_time: guess.TIME,
    pa.types.is_fixed_size_binary: Guess("bytes"),
    pa.types.is_null: guess.UNSEEN.optional(),
}


class _Unreadable(Exception):
    """No type can be declared for a column."""


def of_parquet(sampler: Sampler) -> FileGuess:
    """Guess the type of a file's rows. Only the columns that its footer does not settle are sampled."""
    with explaining_damage(), arrow_file(sampler.path) as source:
        file = open_reader(source, buffer_size=_BUFFER_BYTES)
        schema = file.schema_arrow
        leaves = defaultdict(list)
        for leaf, path in enumerate(file.column_paths):
            leaves[path[0]].append(leaf)
        nulls = {name: _null_count(file.metadata, found) for name, found in leaves.items()}
        unsettled = [field.name for field in schema if not _is_settled(field.type, nulls[field.name])]
        unsettled_leaves = [leaf for name in unsettled for leaf in leaves[name]]
        sample = _first_rows(file, unsettled_leaves, sampler)
    rows = sum(map(len, sample))
    is_whole = not unsettled or rows == file.metadata.num_rows

    fields = dict.fromkeys(range_indexes(schema), guess.INT)
    notes = []
    counts = Counter(schema.names)
    for field in schema:
        name = field.name
        try:
            if counts[name] > 1 or not name.strip():
                raise _Unreadable("which has no name of its own")
            arrays = [batch.column(name) for batch in sample] if name in unsettled else []
            has_seen_all_rows = bool(arrays) and is_whole
            may_be_null = bool(nulls[name]) and not has_seen_all_rows
            if not name.startswith("__index_level_"):
                fields[name] = _of_field(field, arrays, may_be_null=may_be_null)
        except _Unreadable as reason:
            notes.append(f"Left out: the column {brief(name)}, {reason}.")

    sampled_rows = rows if unsettled else None
    return FileGuess(guess.record(fields), sampled_rows, is_whole, tuple(notes))


def _null_count(footer: Any, leaves: Sequence[int]) -> int | None:
    """Add up the nulls of a column's leaves, or give None if the footer lacks a count. An empty list counts too."""
    nulls = 0
    for leaf in leaves:
        if not footer.schema.column(leaf).max_definition_level:  # The leaf is required, so it has no nulls.
            continue
        for group in range(footer.num_row_groups):
            statistics = footer.row_group(group).column(leaf).statistics
            if statistics is None or not statistics.has_null_count:
                return None
            nulls += statistics.null_count
    return nulls


def _is_settled(kind: pa.DataType, nulls: int | None) -> bool:
    """Tell whether a column's type follows from the footer alone."""
    if nulls is None:
        return False
    if nulls and pa.types.is_nested(kind):  # The count does not say at which level the nulls are.
        return False
    return not _has_nanoseconds(kind)


def _has_nanoseconds(kind: pa.DataType) -> bool:
    inside = (kind.field(position).type for position in range(kind.num_fields))
    return getattr(kind, "unit", "") == "ns" or any(map(_has_nanoseconds, inside))


def _first_rows(file: Any, leaves: list[int], sampler: Sampler) -> list[pa.RecordBatch]:
    """Read the first rows of some leaf columns, up to the sampler's limits."""
    groups = range(file.metadata.num_row_groups)
    if not leaves or not groups:
        return []

    batches = []
    rows = 0
    nbytes = 0
    for batch in file.iter_batches(_BATCH_ROWS, groups, leaves, use_threads=False):
        batches.append(batch)
        rows += len(batch)
        nbytes += batch.nbytes
        if rows >= sampler.most_rows or nbytes >= sampler.most_bytes:
            break
    return batches


def _of_field(field: pa.Field, arrays: Sequence[pa.Array], *, may_be_null: bool) -> Guess:
    """Guess the type of a field, of which `arrays` are the sampled rows.

    `may_be_null` says that the column has nulls, at some level, in rows that were not sampled.
    """
    is_optional = any(array.null_count for array in arrays) or (may_be_null and field.nullable)
    return _of_type(field.type, arrays, may_be_null).optional(is_optional)


def _of_type(kind: pa.DataType, arrays: Sequence[pa.Array], may_be_null: bool) -> Guess:
    """Guess the type for one of Arrow's, without its own `| None`. The other arguments are those of `_of_field`."""
    if isinstance(kind, pa.BaseExtensionType):
        return _of_extension(kind, arrays, may_be_null)
    if pa.types.is_dictionary(kind):
        return _of_type(kind.value_type, [], may_be_null)
    if pa.types.is_nested(kind):
        return _of_nested(kind, [array.drop_null() for array in arrays], may_be_null)
    if kind in STRINGS:
        return guess.STR
    if kind in BINARIES:
        return Guess("bytes")
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= MOST_DIGITS:
        return Guess(f"Annotated[Decimal, Digits({min(kind.precision, MOST_DIGITS)}, {kind.scale})]")
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return _of_times(kind, arrays)
    for test, found in _BY_TEST.items():
        if test(kind):
            return found
    raise _Unreadable(f"which holds {kind}")


def _of_extension(kind: pa.DataType, arrays: Sequence[pa.Array], may_be_null: bool) -> Guess:
    """Guess the type for an extension type. One that is not known is read as its storage."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return guess.array_of(_scalar_name(kind.value_type), kind.shape)
    known = {"arrow.uuid": guess.UUID, "arrow.json": guess.ANY, "arrow.bool8": guess.BOOL}
    storage = [array.storage for array in arrays]
    return known.get(kind.extension_name) or _of_type(kind.storage_type, storage, may_be_null)


def _of_nested(kind: pa.DataType, arrays: Sequence[pa.Array], may_be_null: bool) -> Guess:
    """Guess the type for a struct, a list or a map. None of the arrays' rows is null."""
    if pa.types.is_struct(kind):
        fields = {}
        for position, field in enumerate(kind):
            if field.name in fields or not field.name.strip():
                raise _Unreadable("in which a field has no name of its own")
            fields[field.name] = _of_field(field, [each.field(position) for each in arrays], may_be_null=may_be_null)
        return guess.record(fields)
    if not is_list(kind):
        raise _Unreadable(f"which holds {kind}")

    field = kind.field(0)
    lists = arrays
    if pa.types.is_map(kind):
        lists = [array.view(pa.list_(field)) for array in arrays]
    item = _of_field(field, [each.flatten() for each in lists], may_be_null=may_be_null)
    if pa.types.is_map(kind):
        return Guess("dict[{}, {}]", item.children)
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    if pa.types.is_fixed_size_list(kind) and is_number and not item.is_optional:
        return guess.array_of(_scalar_name(field.type), [kind.list_size])
    return guess.list_of(item)


def _scalar_name(kind: pa.DataType) -> str:
    """Give numpy's name for one of Arrow's types of numbers."""
    return str(np.dtype(kind.to_pandas_dtype()).name)


def _of_times(kind: pa.DataType, arrays: Sequence[pa.Array]) -> Guess:
    """Guess the type for timestamps or durations. Python's stop at microseconds, so finer times get numpy's."""
    ticks = (array.drop_null().view(pa.int64()).to_numpy() for array in arrays)
    is_fine = kind.unit == "ns" and any((each % _NANOSECONDS_PER_MICROSECOND).any() for each in ticks)
    if pa.types.is_duration(kind):
        return Guess("np.timedelta64") if is_fine else guess.TIMEDELTA
    if is_fine:
        return Guess("np.datetime64")
    if kind.tz:
        with suppress(UsageError):  # The zone is not known here, so times come in UTC.
            return Guess(f'Annotated[datetime, Zone("{Zone(kind.tz).name}")]')
    return guess.DATETIME
