"""Dates and times that Spark or Hive stored in Java's old calendar, in which the same number is another time.

That calendar is Julian before 1582-10-15, where Python extends the Gregorian one backwards. It also gives a time zone
today's offset before 1900, where all others give it the offset that it had. The footer says which calendar was used.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import is_list, list_parts, numbers, validity
from mapred.batch.bad_rows import BadRows, lists_with, rows_mapped

_FIRST_GREGORIAN_DAY = np.datetime64("1582-10-15T00:00")
_FIRST_TRUE_OFFSET = np.datetime64("1900-01-01T00:00")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UTC = re.compile(r"(Etc/)?(Z|UTC?|UCT|GMT0?|Greenwich|Universal|Zulu)")
_OFFSET = re.compile(r"(?P<prefix>Etc/GMT|GMT|UTC?|)(?P<sign>[+-])(?P<hours>\d\d?)(:?(?P<minutes>\d\d))?")
_SPARK = "org.apache.spark."


class OldCalendar(NamedTuple):
    """For each kind of column, the time before which a file's values are shifted. It is None if they are not."""

    writer: str
    remedy: str
    dates: np.datetime64 | None = None
    int96: np.datetime64 | None = None
    instants: np.datetime64 | None = None
    """This time is for INT64 timestamps that are marked as UTC."""
    local_times: np.datetime64 | None = None
    """This time is for the other INT64 timestamps."""

    def require_unshifted(self, array: pa.Array, in_nanoseconds: pa.Array) -> None:
        """Refuse the rows that hold a shifted value at any depth.

        The two arrays are the same column, with any INT96 timestamps read as microseconds and as nanoseconds.
        """
        if is_list(array.type):
            offsets, items = list_parts(array)
            with rows_mapped(lambda bad: lists_with(bad, offsets)):
                self.require_unshifted(items, list_parts(in_nanoseconds)[1])
        elif pa.types.is_struct(array.type):
            for position in range(array.type.num_fields):
                self.require_unshifted(array.field(position), in_nanoseconds.field(position))
        elif pa.types.is_date(array.type):
            self._require_since(self.dates, array)
        elif pa.types.is_timestamp(array.type):
            if array.type != in_nanoseconds.type:  # Only INT96 is read in two units.
                self._require_since(self.int96, array)
            else:
                first = self.instants if array.type.tz else self.local_times
                self._require_since(first, array)

    def _require_since(self, first: np.datetime64 | None, array: pa.Array) -> None:
        """Refuse the times that lie before `first`. None means that this kind of column is not shifted."""
        if first is None:
            return
        times = numbers(array)
        shifted = times.astype(first.dtype) < first  # In minutes, since nanoseconds do not reach back to 1582.
        valid = validity(array)
        if valid is not None:
            shifted &= valid
        if shifted.any():
            raise BadRows(
                f"{times[shifted][0]} was written in {self.writer}'s old calendar, where it can be another time; "
                f"write the file again {self.remedy}",
                shifted,
            )


def old_calendar(footer: Any) -> OldCalendar | None:
    """Find out from a file's footer which of its values are shifted. It gives None if none can be."""
    pairs = (footer.metadata or {}).items()
    keys = {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}
    if any(key.startswith(_SPARK) for key in keys):
        return _of_spark({key.removeprefix(_SPARK): value for key, value in keys.items()})
    if "writer.date.proleptic" in keys or "writer.time.zone" in keys or _has_schema_of_hive(footer):
        return _of_hive(keys)
    return None


def _of_spark(keys: dict[str, str]) -> OldCalendar | None:
    """Find which values Spark has shifted, from its keys in the footer without their prefix."""
    version = tuple(map(int, re.findall(r"\d{1,9}", keys.get("version", ""))[:2]))
    has_version = bool(version)
    is_legacy = "legacyDateTime" in keys or (has_version and version < (3, 0))
    has_legacy_int96 = "legacyINT96" in keys or (has_version and version < (3, 1))
    if not is_legacy and not has_legacy_int96:
        return None

    first_instant = _first_unshifted(keys.get("timeZone"))
    calendar = OldCalendar("Spark", "with Spark 3.1 or later and the rebase modes CORRECTED")
    if has_legacy_int96:
        calendar = calendar._replace(int96=first_instant)
    if is_legacy:
        calendar = calendar._replace(dates=_FIRST_GREGORIAN_DAY, instants=first_instant)
    if is_legacy and version < (3, 4):  # From then on, such a column is a TIMESTAMP_NTZ, which is never shifted.
        calendar = calendar._replace(local_times=first_instant)
    return calendar


def _of_hive(keys: dict[str, str]) -> OldCalendar:
    """Find which values Hive has shifted, from the keys in the footer.

    Hive's INT96 is always Julian. Hive 3 began to note its zone, and to use Java's new classes unless it says so.
    """
    zone = keys.get("writer.time.zone")
    is_new = zone is not None or "writer.date.proleptic" in keys
    calendar = OldCalendar("Hive", "with that column cast to string", int96=_FIRST_GREGORIAN_DAY)
    if not is_new or keys.get("writer.zone.conversion.legacy") == "true":
        calendar = calendar._replace(int96=_first_unshifted(zone))
    if not is_new or keys.get("writer.date.proleptic") == "false":
        calendar = calendar._replace(dates=_FIRST_GREGORIAN_DAY)
    return calendar


def _has_schema_of_hive(footer: Any) -> bool:
    """Tell whether the schema's root has the name that Hive gives it. Arrow shows that only when it prints one."""
    return (footer.created_by or "").startswith("parquet-mr") and " hive_schema {" in str(footer.schema)


def _regions_in(tables: list[Path]) -> set[str]:
    """Collect the names of regions from those of these zone1970.tab files that exist. They are the third column."""
    regions = set()
    for table in filter(Path.is_file, tables):
        for line in table.read_text("utf-8").splitlines():
            cells = line.split("\t")
            if len(cells) > 2 and not line.startswith("#"):
                regions.add(cells[2])
    return regions


def _first_unshifted(zone: str | None) -> np.datetime64:
    """Find the instant from which both calendars surely agree, for a writer in this time zone."""
    if zone is None:
        return _FIRST_TRUE_OFFSET
    if _UTC.fullmatch(zone):
        return _FIRST_GREGORIAN_DAY
    offset = _OFFSET.fullmatch(zone)
    if offset is None:
        return _start_of_standard_time(zone)

    minutes = 60 * int(offset["hours"]) + int(offset["minutes"] or 0)
    is_east = (offset["sign"] == "+") != (offset["prefix"] == "Etc/GMT")  # Those names have the opposite sign.
    minutes_to_utc = -minutes if is_east else minutes
    return _FIRST_GREGORIAN_DAY + np.timedelta64(minutes_to_utc, "m")


@cache
def _start_of_standard_time(region: str) -> np.datetime64:
    """Find when a region took on the offset that it has today, or else give the start of 1900.

    Builds of the IANA database agree on times that early only for the regions in its file zone1970.tab.
    """
    import zoneinfo

    tables = [Path(folder, "zone1970.tab") for folder in zoneinfo.TZPATH]
    if region not in _regions_in(tables):
        return _FIRST_TRUE_OFFSET

    # Summer time is ahead of standard time, and one of January and July has none.
    zone = zoneinfo.ZoneInfo(region)
    standard = min(datetime(2025, month, 15, tzinfo=zone).utcoffset() or timedelta() for month in (1, 7))

    def is_standard(minute: int) -> bool:
        return (_EPOCH + timedelta(minutes=minute)).astimezone(zone).utcoffset() == standard

    minutes = range(_FIRST_GREGORIAN_DAY.astype(int), _FIRST_TRUE_OFFSET.astype(int))
    if not is_standard(minutes[-1]):
        return _FIRST_TRUE_OFFSET
    first_standard = bisect_left(minutes, True, key=is_standard)
    return np.datetime64(minutes[first_standard], "m")
