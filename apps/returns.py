"""The customers whose returns cost the most: query 10 of TPC-H."""

import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple

from mapred import Context, Dataset, Digits, JobError, job, mapper, reducers

Money = Annotated[Decimal, Digits(15, 2)]
Revenue = Annotated[Decimal, Digits(38, 4)]


class Nation(NamedTuple):
    n_nationkey: int
    n_name: str


class Customer(NamedTuple):
    c_custkey: int
    c_name: str
    c_nationkey: int
    c_acctbal: Money


class Order(NamedTuple):
    o_orderkey: int
    o_custkey: int
    o_orderdate: date


class Item(NamedTuple):
    l_orderkey: int
    l_extendedprice: Money
    l_discount: Money
    l_returnflag: str


class Loss(NamedTuple):
    customer: int
    name: str
    revenue: Revenue
    balance: Money
    nation: str


Tables = tuple[Dataset[Nation], Dataset[Customer], Dataset[Order], Dataset[Item]]


@mapper
def refund(match: tuple[Item, int]) -> tuple[int, Revenue]:
    item, customer = match
    return customer, item.l_extendedprice * (1 - item.l_discount)


@mapper
def loss(match: tuple[tuple[Customer, Revenue], Nation]) -> Loss:
    (customer, revenue), nation = match
    return Loss(customer.c_custkey, customer.c_name, revenue, customer.c_acctbal, nation.n_name)


@job
def main(
    ctx: Context,
    folder: Path | None = None,
    *,
    since: date = date(1993, 10, 1),
    until: date = date(1994, 1, 1),
    top: int = 10,
) -> list[Loss]:
    """Rank customers by the revenue that was lost on the items they returned.

    Args:
        folder: holds the tables nation, customer, orders and lineitem, each as a file or a folder of that name
        since: the first day of the orders that count
        until: the day after the last
        top: how many customers to list
    """
    nations, customers, orders, items = read(ctx, folder) if folder else example(ctx, since)
    placed = orders.filter(lambda order: since <= order.o_orderdate < until)
    buyers = placed.map(lambda order: (order.o_orderkey, order.o_custkey), tuple[int, int])
    returned = items.filter(lambda item: item.l_returnflag == "R").key_by(lambda item: item.l_orderkey, int)
    refunds = returned.join(buyers).values().map(refund)

    customers_by_key = customers.key_by(lambda customer: customer.c_custkey, int)
    accounts = customers_by_key.join(refunds.reduce(reducers.sum)).values()
    by_nation = accounts.key_by(lambda account: account[0].c_nationkey, int)
    nations_by_key = nations.key_by(lambda nation: nation.n_nationkey, int)
    losses = by_nation.join(nations_by_key).values().map(loss)
    return losses.top(top, key=lambda row: (row.revenue, -row.customer))


def read(ctx: Context, folder: Path) -> Tables:
    """Read the four tables from a folder."""

    def files(table: str) -> Path:
        found = [*folder.glob(table), *folder.glob(f"{table}.*")]
        if len(found) != 1:
            raise JobError(f"{folder} needs one file or folder for the table {table}, but has {len(found)}")
        return found[0]

    return (
        ctx.read(files("nation"), Nation),
        ctx.read(files("customer"), Customer),
        ctx.read(files("orders"), Order),
        ctx.read(files("lineitem"), Item),
    )


def example(ctx: Context, since: date) -> Tables:
    """Make up four small tables, whose orders start on the day `since`."""
    if ctx.rank == 0:
        print("No input, so using a small example. `mapred generate sales FOLDER` makes a larger one.", file=sys.stderr)
    return (
        ctx.range(3).map(lambda n: Nation(n, ["FRANCE", "KENYA", "PERU"][n]), Nation),
        ctx.range(30).map(lambda n: Customer(n, f"Customer#{n:09}", n % 3, Decimal(100 * n)), Customer),
        ctx.range(300).map(lambda n: Order(n, n % 30, since + timedelta(n)), Order),
        ctx.range(900).map(lambda n: Item(n // 3, Decimal(900 + n), Decimal(n % 11) / 100, "RANN"[n % 4]), Item),
    )
