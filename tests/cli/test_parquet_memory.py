"""The promised peak, with Parquet files that are far larger once decoded, or that have very many columns."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import app, full, rows

BUDGET = 64
JOB = """
    @job
    def main(ctx: Context) -> Dataset[tuple[int, int]]:
        data = ctx.read("in.parquet", {record})
        data.write("out.parquet")
        count = data.count()
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        return ctx.from_local([(count, peak)], tuple[int, int])
"""


def repeated_text():
    return {"x": pa.DictionaryArray.from_arrays(np.arange(30_000) % 5, [letter * 10_000 for letter in "abcde"])}


def late_lists():
    offsets = np.r_[np.zeros(200_000, np.int32), np.arange(501, dtype=np.int32) * 40_000]
    return {"x": pa.ListArray.from_arrays(offsets, np.zeros(20_000_000, np.int64))}


def late_text():
    return {"x": [""] * 200_000 + [f"{number:030000}" for number in range(5000)]}


def wide(columns, length):
    return lambda: dict.fromkeys(map(str, range(columns)), np.random.default_rng(0).random(length))


@pytest.mark.parametrize(
    ("make", "record"),
    [
        full(repeated_text, "tuple[str]"),
        full(late_lists, "list[int]"),
        full(late_text, "str"),
        full(wide(600, 30_000), "Annotated[NDArray[np.float64], Shape(None)]"),
        full(wide(3000, 2000), "tuple[(float,) * 3000]"),
    ],
)
def test_reading_and_writing_stay_within_the_peak(make, record):
    table = pa.table(make())
    pq.write_table(table, "in.parquet", store_schema=False)
    (found,) = rows(app(JOB.format(record=record)), "--memory", f"{BUDGET}M", ranks=1)
    assert found["key"] == len(table) and found["value"] <= 1.25 * BUDGET + 120
