"""Times that the old calendar of Spark or Hive shifts are refused, and no others.

Spark 4.0.1 shifts just these when it writes with these settings.
"""

import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import TZPATH

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import write
from harness.formats import read, refusal

from mapred.io.parquet import thrift

TIMES = [datetime(1500, 1, 1), datetime(1582, 10, 15), datetime(1899, 12, 31, 23), datetime(1900, 1, 1)]
COLUMNS = {
    "date": (date, [time.date() for time in TIMES]),
    "int96": (datetime, TIMES),
    "instant": (datetime, [time.replace(tzinfo=UTC) for time in TIMES]),
    "local": (datetime, TIMES),
}


def spark(version, *flags, zone=None):
    keys = {"version": version, **dict.fromkeys(flags, ""), **({"timeZone": zone} if zone else {})}
    return {f"org.apache.spark.{key}": value for key, value in keys.items()}


def hive(**keys):
    return {f"writer.{key.replace('_', '.')}": value for key, value in keys.items()}


def record(**fields):
    return NamedTuple("Row", list(fields.items()))


def save(columns, keys, int96=False):
    table = pa.table(columns)
    options = {"store_schema": False, "use_deprecated_int96_timestamps": int96}
    with pq.ParquetWriter("in.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(keys)
    return "in.parquet"


@pytest.mark.parametrize(
    ("keys", "refused"),  # How many of TIMES are refused in each of COLUMNS.
    [
        ({}, [0, 0, 0, 0]),
        (spark("2.4.8"), [1, 3, 3, 3]),
        (spark("3.0.3"), [0, 3, 0, 0]),
        (spark("3.1.1"), [0, 0, 0, 0]),
        (spark("10.0.0"), [0, 0, 0, 0]),
        (spark("4.0.1", "legacyDateTime", zone="Asia/Kolkata"), [1, 0, 3, 0]),
        (spark("4.0.1", "legacyINT96", zone="Asia/Kolkata"), [0, 3, 0, 0]),
        (spark("4.0.1", "legacyDateTime", "legacyINT96", zone="Etc/UTC"), [1, 1, 1, 0]),
        (spark("4.0.1", "legacyINT96", zone="+02:00"), [0, 1, 0, 0]),
        (spark("4.0.1", "legacyINT96", zone="GMT-08:00"), [0, 2, 0, 0]),
        (spark("4.0.1", "legacyINT96", zone="Etc/GMT-3"), [0, 1, 0, 0]),
        (hive(time_zone="Asia/Kolkata"), [0, 1, 0, 0]),
        (hive(time_zone="UTC", date_proleptic="true"), [0, 1, 0, 0]),
        (hive(time_zone="UTC", date_proleptic="false"), [1, 1, 0, 0]),
        (hive(time_zone="Asia/Kolkata", date_proleptic="false", zone_conversion_legacy="true"), [1, 3, 0, 0]),
    ],
)
def test_what_is_refused_depends_on_the_writer_and_the_physical_type(keys, refused):
    for (name, (kind, values)), count in zip(COLUMNS.items(), refused, strict=True):
        expected = (values if kind is date else TIMES)[count:]
        assert read(save({"x": values}, keys, name == "int96"), kind, errors="skip") == expected, name


def test_a_nested_time_is_refused_by_its_row_but_only_if_it_is_read():
    rows = [{"n": n, "days": [None, time.date()]} for n, time in enumerate(reversed(TIMES))]
    save({"x": rows, "at": TIMES}, spark("2.4.8"), int96=True)
    counts = record(x=record(n=int))
    days = record(x=record(days=list[date | None]))
    assert len(read("in.parquet", counts)) == 4
    assert len(read("in.parquet", days, errors="skip")) == 3
    assert re.search("row 3: in column 'x', 1500-01-01 .*Spark.*CORRECTED", refusal("in.parquet", days))


@pytest.mark.skipif(not any(Path(folder, "zone1970.tab").exists() for folder in TZPATH), reason="no table of zones")
def test_a_region_is_not_shifted_once_it_has_the_offset_of_today():
    times = [datetime(1883, 11, 18, 16, 59, 59), datetime(1883, 11, 18, 17)]
    save({"x": times}, spark("4.0.1", "legacyINT96", zone="America/New_York"), int96=True)
    assert read("in.parquet", datetime, errors="skip") == times[1:]


def test_nanoseconds_are_compared_without_overflow():
    times = np.array(["1700-01-01", "2024-01-01"], "M8[ns]")
    save({"x": pa.array(times, pa.timestamp("ns", "UTC"))}, spark("4.0.1", "legacyDateTime", zone="UTC"))
    assert read("in.parquet", np.datetime64) == list(times)


def test_a_file_of_hive_2_is_known_by_its_schema():
    whole = Path(save({"x": COLUMNS["date"][1]}, {})).read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    footer = thrift.decode(whole[start:-8])
    footer[2][1][1][0][4] = thrift.BINARY, b"hive_schema"
    footer[6] = thrift.BINARY, b"parquet-mr version 1.8.1 (build 0)"
    encoded = thrift.encode(footer)
    write("in.parquet", whole[:start] + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")
    assert "row 0: in column 'x', 1500-01-01 was written in Hive's old calendar" in refusal("in.parquet", date)
