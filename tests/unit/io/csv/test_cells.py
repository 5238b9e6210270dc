"""What a cell means, and that the kernels agree with the rule in Python."""

import random
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import numpy as np
import pytest

from mapred import Digits, Zone
from mapred.io.csv.cells import CellConverter, parser
from mapred.io.options import ReadOptions
from mapred.parsing.cells import plain_scalars
from mapred.types.annotations import datatype_for
from mapred.types.scalars import FLOAT
from mapred.types.strings import TEXT

Money = Annotated[Decimal, Digits(6, 2)]
Instant = Annotated[datetime, Zone("UTC")]
NUMBERS = ["0", "1", "25", "000", "9" * 9, "-", "+", ".", ",", "e", "E", " ", "\t", "x", "nan", "inf", "NA"]
MOMENTS = ["2024-02-29", "2024-02-29T10:00:00", "0001-01-01 00:00:00", "1900-02-29", ".5", ".1234567", "000"]
MOMENTS += ["Z", "+01", "-02", ":30", ":60", "30", " "]
CLOCKS = ["10:00:00", "23:59:59", "24:00:00", "1", "-", ":00", ".", ".5", "0", "000001", "Z", " "]
UUIDS = ["0123abcd-89AB-cdef-0123-", "0123456789ab", "0123456789ag", " "]


def convert(annotation, cell, **options):
    datatype = datatype_for(annotation)
    converter = CellConverter(datatype, ReadOptions(**options))
    column, faults = converter.convert(TEXT.encode([cell or ""]), np.array([cell is not None]))
    return faults[0] if faults else datatype.decode(column)[0]


@pytest.mark.parametrize(
    ("annotation", "pieces", "decimal"),
    [
        *((each, NUMBERS, mark) for each in (int, float, np.uint8, np.float32, Money) for mark in (None, ",")),
        *((each, MOMENTS, None) for each in (date, datetime, Instant)),
        (time, CLOCKS, None),
        (timedelta, CLOCKS, None),
        (UUID, UUIDS, None),
    ],
)
def test_the_kernel_takes_only_what_the_rule_reads_alike(annotation, pieces, decimal):
    """Otherwise a value would depend on its neighbours, and so on the number of ranks."""
    chance, datatype, options = random.Random(2), datatype_for(annotation), ReadOptions(decimal=decimal)
    cells = sorted({"".join(chance.choices(pieces, k=chance.randrange(1, 6))) for _ in range(5000)})
    done, column = plain_scalars(datatype, TEXT.encode(cells), " ", options.decimal, options.dates)
    by_rule = datatype.encode(map(parser(datatype, options), np.array(cells, object)[done]))
    assert done.any() and repr(datatype.decode(column)) == repr(datatype.decode(by_rule))


def test_floats_are_rounded_correctly():
    chance, cells = random.Random(3), []
    for _ in range(5000):
        real = chance.random() * 10 ** chance.randrange(-14, 40)
        halfway = (Decimal(real) + Decimal(np.nextafter(real, np.inf))) / 2
        cells += repr(real), f"{real:.18e}", f"{halfway:.18e}", f"{2 * chance.randrange(2**52, 2**53) + 1}.0"
        cells += f"{chance.randrange(2**52, 2**53)}.5", repr(abs(struct.unpack("d", chance.randbytes(7) + b"\1")[0]))
    done, column = plain_scalars(FLOAT, TEXT.encode(cells), " ")
    assert done.all() and FLOAT.decode(column) == list(map(float, cells))


@pytest.mark.parametrize(
    ("annotation", "cell", "value"),
    [
        (Money, "1 200.5", Decimal("1200.50")),
        (Money, "0E-10", Decimal("0.00")),
        (Instant, "2024-01-01 10:00:00+02", datetime(2024, 1, 1, 8, tzinfo=UTC)),
        (datetime, "20240301T1430", datetime(2024, 3, 1, 14, 30)),
        (datetime, "2024-03-01 14", datetime(2024, 3, 1, 14)),
        (datetime, "2024-03-01 14:30:05,25 +0130", datetime(2024, 3, 1, 13, 0, 5, 250000)),
        (date, "2024-W09-5", date(2024, 3, 1)),
        (np.datetime64, "1969-12-31T23:59:59.1234567+01:00", np.datetime64("1969-12-31T22:59:59.123456700")),
        (np.datetime64, "20240301", np.datetime64("2024-03-01", "ns")),
        (time, "9:30", time(9, 30)),
        (time, "01:02:03.000000000", time(1, 2, 3)),
        (timedelta, "-1 day, 23:59:59.5", timedelta(seconds=-0.5)),
        (timedelta, "-1 days +23:00:00", timedelta(hours=-1)),
        (timedelta, "-1 day -02:00:00", timedelta(hours=-26)),
        (timedelta, "3 days", timedelta(3)),
        (timedelta, "-PT86394.999995S", timedelta(-1, 5, 5)),
        (timedelta, "P1DT2H30M", timedelta(hours=26.5)),
        (UUID, "{0000000A-0000-0000-0000-000000000000}", UUID(int=10 << 96)),
        (Literal["a", " a", "NA"], " a", " a"),
        (Literal["a", "NA"], "NA ", "NA"),
        (Literal[1, 2], "2.0", 2),
        (Literal[True], "True", True),
        (list[date | None], '["2024-01-01", null]', [date(2024, 1, 1), None]),
    ],
)
def test_spellings_of_other_programs(annotation, cell, value):
    assert convert(annotation, cell) == convert(annotation | None, cell) == value
    assert convert(annotation | None, None) is convert(annotation | None, "null") is None


@pytest.mark.parametrize(
    ("annotation", "cell", "complaint"),
    [
        (Money, "1.005", "over 2 digits after the point"),
        (Money, "10000", "over 4 digits before the point"),
        (Money, "1,200", "--decimal"),
        (Money, "1.2E+3", "a spreadsheet has rounded"),
        (Instant, "2024-01-01 10:00:00", "no offset from UTC"),
        (Instant, "0001-01-01 00:00:00+01", "years 1 to 9999"),
        *((each, "2024-03-01 14.30", "write it like") for each in (date, datetime, Instant, np.datetime64)),
        (datetime, "2024-03-01T14:30.5", "write it like"),
        (datetime, "2024-03-01+02:00", "write it like"),
        (datetime, "2024-03-01-02", "write it like"),
        (date, "2024-03-01+00:00", "write it like"),
        (datetime, "2024-03-01 14:30:05:25", "write it like"),
        (datetime, "2024-03-01 14:30:05+01.5", "write it like"),
        (datetime, "2024-03-01 14:30:05+01:99", "write it like"),
        (datetime, "1709120800000", "Unix time"),
        (date, "1709120800000", "Unix time"),
        (date, "2024-W09", "--dates"),
        (np.datetime64, "1999", "Unix time"),
        (np.datetime64, "today", "--dates"),
        (np.datetime64, "2024-03-01 00:00:00.0000000001", "past nanoseconds"),
        (time, "12:30:05:25", "24-hour clock"),
        (time, "1230", "24-hour clock"),
        (time, "12:30.5", "24-hour clock"),
        (time, "10:00:00Z", "time zone would be lost"),
        (timedelta, "90", "declare a number"),
        (timedelta, "1:30", "write it like"),
        (timedelta, "P1M", "write it like"),
        (timedelta, "00:00:00.0000001", "nanoseconds would be lost"),
        (timedelta, "999999999 days", "past the range"),
        (UUID, "1234", "32 hexadecimal digits"),
        (Literal["a"], "b", "none of those"),
        (Literal[1], "true", "none of those"),
        (np.datetime64, "9999-12-31", "1678 to 2262"),
        (list[int], "[1.5]", "expected int, got 1.5"),
    ],
)
def test_an_optional_type_refuses_what_its_plain_type_does(annotation, cell, complaint):
    assert complaint in convert(annotation, cell) and complaint in convert(annotation | None, cell)
