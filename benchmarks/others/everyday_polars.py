"""The jobs of `benchmarks/everyday.py` in Polars. Arguments: the job and the number of threads."""

import os
import sys

name, os.environ["POLARS_MAX_THREADS"] = sys.argv[1:]

import polars as pl  # noqa: E402
from polars import col, scan_parquet  # noqa: E402

SALE = "city", "day", "units", "price"


def split_lines(path):
    lines = pl.scan_csv(path, has_header=False, new_columns=["line"], separator="\x01", quote_char=None)
    return lines.select(part=col("line").str.split(" "))


def words():
    return split_lines("text.txt").explode("part").filter(col("part") != "").group_by("part").len()


def log():
    method, path, status, milliseconds = (col("part").list.get(i) for i in range(1, 5))
    slow = split_lines("requests.log").filter(method == "GET", status != "200", milliseconds.cast(int) > 100)
    return slow.group_by(path=path).agg(milliseconds.cast(int).sum())


def revenue():
    amount = col("units") * col("price") * pl.when(col("units") >= 5).then(0.9).otherwise(1.0)
    sales = scan_parquet("sales.parquet").filter(col("day").dt.year() == 2024)
    return sales.group_by("city", col("day").dt.month()).agg(amount.sum())


def mean():
    return scan_parquet("sales.parquet").group_by("product").agg(col("stars").mean())


def gaps():
    return scan_parquet("sales.parquet").group_by("customer").agg(col("minute").sort().diff().max().fill_null(0))


def json():
    searches = pl.scan_ndjson("searches.jsonl").unnest("device").filter("mobile", col("seconds").is_not_null())
    return searches.explode("terms").group_by("system", "terms").agg(col("seconds").sum())


def distinct():
    return scan_parquet("recent.parquet").select(SALE).unique()


def join():
    payments = scan_parquet("recent.parquet").select("customer", "price")
    return payments.join(scan_parquet("customers.parquet"), on="customer")


def sort():
    return scan_parquet("recent.parquet").select(SALE).sort("city", "price", descending=[False, True])


def several():
    return (
        scan_parquet("sales.parquet")
        .group_by("product")
        .agg(col("units").sum(), col("price").max(), col("stars").mean())
    )


def running():
    total = col("units").cum_sum().over("customer", order_by=["minute", "units"])
    return scan_parquet("recent.parquet").select("customer", total)


def numbered():
    return scan_parquet("recent.parquet").select(SALE).with_row_index().sort(col("index").hash(1))


globals()[name]().sink_parquet("Polars.parquet", compression="snappy")
