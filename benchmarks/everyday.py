"""Everyday jobs in plain Python, as a user would first write them: `python -m mapred run benchmarks/everyday.py JOB`.

They read the files that `benchmarks/queries.py` makes, from the current folder.
"""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from benchmarks.jobs import tally, words
from mapred import Context, job, mapper, reducer, reducers


class Sale(NamedTuple):
    city: str
    day: date
    units: int
    price: float


class Rating(NamedTuple):
    product: int
    stars: int | None


class Visit(NamedTuple):
    customer: int
    minute: int


class Payment(NamedTuple):
    customer: int
    price: float


class Customer(NamedTuple):
    customer: int
    email: str


class Device(NamedTuple):
    system: str
    mobile: bool


class Search(NamedTuple):
    device: Device
    terms: list[str]
    seconds: float | None


@mapper
def slow_requests(line: str) -> Iterator[tuple[str, int]]:
    _, method, path, status, milliseconds = line.split(" ")
    if method == "GET" and status != "200" and int(milliseconds) > 100:
        yield path, int(milliseconds)


@mapper
def revenue(sale: Sale) -> Iterator[tuple[tuple[str, int], float]]:
    if sale.day.year == 2024:
        yield (sale.city, sale.day.month), sale.units * sale.price * (0.9 if sale.units >= 5 else 1)


@reducer
def longest_absence(customer: int, minutes: list[int]) -> int:
    longest, minutes = 0, sorted(minutes)
    for i in range(1, len(minutes)):
        longest = max(longest, minutes[i] - minutes[i - 1])
    return longest


@mapper
def mobile_terms(search: Search) -> Iterator[tuple[tuple[str, str], float]]:
    if search.device.mobile and search.seconds is not None:
        for term in search.terms:
            yield (search.device.system, term), search.seconds


def pairs_of(ctx: Context, path: str, record, key, value):
    return ctx.read(path, record).map(lambda row: (row[0], row[1]), tuple[key, value])


JOBS = {
    "words": lambda ctx: ctx.read("text.txt", str).map(words).reduce(tally),
    "log": lambda ctx: ctx.read("requests.log", str).map(slow_requests).reduce(tally),
    "revenue": lambda ctx: ctx.read("sales.parquet", Sale).map(revenue).reduce(reducers.sum),
    "mean": lambda ctx: pairs_of(ctx, "sales.parquet", Rating, int, int | None).reduce(reducers.mean),
    "gaps": lambda ctx: pairs_of(ctx, "sales.parquet", Visit, int, int).reduce(longest_absence),
    "json": lambda ctx: ctx.read("searches.jsonl", Search).map(mobile_terms).reduce(reducers.sum),
    "distinct": lambda ctx: ctx.read("recent.parquet", Sale).distinct(),
    "join": lambda ctx: pairs_of(ctx, "recent.parquet", Payment, int, float).join(
        pairs_of(ctx, "customers.parquet", Customer, int, str)
    ),
    "sort": lambda ctx: ctx.read("recent.parquet", Sale).sort(key=lambda sale: (sale.city, -sale.price)),
}


@job
def main(ctx: Context, name: str) -> None:
    JOBS[name](ctx).write("mapred.parquet")
