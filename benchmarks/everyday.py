"""Everyday jobs in plain Python, as a user would first write them: `python -m mapred run benchmarks/everyday.py JOB`.

They read the files that `benchmarks/queries.py` makes, from the current folder.
"""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from benchmarks.jobs import tally, words
from mapred import Context, Dataset, job, mapper, reducer, reducers


class Sale(NamedTuple):
    city: str
    day: date
    units: int
    price: float
    product: int
    stars: int | None
    customer: int
    minute: int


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


def receipts(ctx: Context) -> Dataset[tuple[str, date, int, float]]:
    """Each recent sale gives its city, day, units and price."""
    sales = ctx.read("recent.parquet", Sale)
    return sales.map(lambda sale: (sale.city, sale.day, sale.units, sale.price), tuple[str, date, int, float])


def mean_stars(ctx: Context) -> Dataset:
    ratings = ctx.read("sales.parquet", Sale).map(lambda sale: (sale.product, sale.stars), tuple[int, int | None])
    return ratings.reduce(reducers.mean)


def longest_absences(ctx: Context) -> Dataset:
    visits = ctx.read("sales.parquet", Sale).map(lambda sale: (sale.customer, sale.minute), tuple[int, int])
    return visits.reduce(longest_absence)


def payments_with_emails(ctx: Context) -> Dataset:
    payments = ctx.read("recent.parquet", Sale).map(lambda sale: (sale.customer, sale.price), tuple[int, float])
    emails = ctx.read("customers.parquet", Customer).map(lambda row: (row.customer, row.email), tuple[int, str])
    return payments.join(emails)


def product_figures(ctx: Context) -> Dataset:
    figures = ctx.read("sales.parquet", Sale).map(
        lambda sale: (sale.product, (sale.units, sale.price, sale.stars)), tuple[int, tuple[int, float, int | None]]
    )
    return figures.reduce(reducers.each(reducers.sum, reducers.max, reducers.mean))


@reducer(ordered=lambda visit: (visit[1], visit[0]))
def running_units(customer: int, visits: Iterator[tuple[int, int]]) -> Iterator[int]:
    total = 0
    for units, _ in visits:
        total += units
        yield total


def running_totals(ctx: Context) -> Dataset:
    visits = ctx.read("recent.parquet", Sale).map(
        lambda sale: (sale.customer, (sale.units, sale.minute)), tuple[int, tuple[int, int]]
    )
    return visits.reduce(running_units)


def city_then_dearest(receipt: tuple[str, date, int, float]) -> tuple[str, float]:
    city, _, _, price = receipt
    return city, -price


JOBS = {
    "words": lambda ctx: ctx.read("text.txt", str).map(words).reduce(tally),
    "log": lambda ctx: ctx.read("requests.log", str).map(slow_requests).reduce(tally),
    "revenue": lambda ctx: ctx.read("sales.parquet", Sale).map(revenue).reduce(reducers.sum),
    "mean": mean_stars,
    "gaps": longest_absences,
    "json": lambda ctx: ctx.read("searches.jsonl", Search).map(mobile_terms).reduce(reducers.sum),
    "distinct": lambda ctx: receipts(ctx).distinct(),
    "join": payments_with_emails,
    "sort": lambda ctx: receipts(ctx).sort(key=city_then_dearest),
    "several": product_figures,
    "running": running_totals,
    "numbered": lambda ctx: receipts(ctx).enumerate().shuffle(seed=1),
}


@job
def main(ctx: Context, name: str) -> None:
    JOBS[name](ctx).write("mapred.parquet")
