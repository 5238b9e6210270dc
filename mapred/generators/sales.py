"""Four small tables with columns from TPC-H."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mapred import Batch, Context, Digits, job
from mapred.columns.column import Primitive
from mapred.generators.blocks import Ints, generated, require
from mapred.types.annotations import datatype_for
from mapred.types.decimals import INT128

Money: TypeAlias = Annotated[Decimal, Digits(15, 2)]

_NATIONS = ("BRAZIL", "CANADA", "EGYPT", "FRANCE", "GERMANY", "INDIA", "JAPAN", "KENYA", "PERU", "VIETNAM")
_ITEMS_PER_ORDER = 4
_ORDERS_PER_CUSTOMER = 10
_FIRST_DAY = np.datetime64("1992-01-01")
_DAYS = 2400


class Nation(NamedTuple):
    """A row of the table `nation`."""

    n_nationkey: int
    n_name: str


class Customer(NamedTuple):
    """A row of the table `customer`."""

    c_custkey: int
    c_name: str
    c_nationkey: int
    c_acctbal: Money


class Purchase(NamedTuple):
    """A row of the table `orders`."""

    o_orderkey: int
    o_custkey: int
    o_orderdate: date


class Item(NamedTuple):
    """A row of the table `lineitem`."""

    l_orderkey: int
    l_quantity: int
    l_extendedprice: Money
    l_discount: Money
    l_returnflag: str


@job
def sales(
    ctx: Context,
    folder: Path,
    *,
    orders: int = 150_000,
    suffix: Literal["parquet", "csv", "jsonl"] = "parquet",
    seed: int = 0,
) -> None:
    """Four tables with columns from TPC-H: nation, customer, orders and lineitem. A few customers order very often.

    Args:
        folder: where to write them
        orders: how many; there are 4 items for each, and a customer for every 10
        suffix: the format of the files
    """
    require(1 <= orders <= 1 << 50, "--orders must be from 1 to 2**50")
    customers = -(-orders // _ORDERS_PER_CUSTOMER)  # Rounded up.

    def nation(chance: np.random.Generator, rows: Ints) -> Batch[Nation]:
        return Batch.of(Nation, n_nationkey=rows, n_name=list(_NATIONS))

    def customer(chance: np.random.Generator, rows: Ints) -> Batch[Customer]:
        return Batch.of(
            Customer,
            c_custkey=rows + 1,
            c_name=[f"Customer#{row + 1:09}" for row in rows.tolist()],
            c_nationkey=chance.integers(len(_NATIONS), size=len(rows)),
            c_acctbal=_money(chance.integers(-99_999, 1_000_000, len(rows))),
        )

    def order(chance: np.random.Generator, rows: Ints) -> Batch[Purchase]:
        # The cube of a uniform number is mostly small, so the first customers order most often.
        buyers = 1 + (customers * chance.random(len(rows)) ** 3).astype(np.int64)
        days = _FIRST_DAY + chance.integers(_DAYS, size=len(rows))
        return Batch.of(Purchase, o_orderkey=rows + 1, o_custkey=buyers, o_orderdate=days)

    def item(chance: np.random.Generator, rows: Ints) -> Batch[Item]:
        quantities = chance.integers(1, 51, len(rows))
        return Batch.of(
            Item,
            l_orderkey=rows // _ITEMS_PER_ORDER + 1,
            l_quantity=quantities,
            l_extendedprice=_money(quantities * chance.integers(90_000, 210_000, len(rows))),
            l_discount=_money(chance.integers(11, size=len(rows))),
            l_returnflag=Batch.of(str, "RANN")[chance.integers(4, size=len(rows))],
        )

    require(not folder.is_file(), f"{folder} is a file; name a folder for the tables")
    folder.mkdir(parents=True, exist_ok=True)
    tables: list[tuple[str, type, int, Callable[..., Any]]] = [
        ("nation", Nation, len(_NATIONS), nation),
        ("customer", Customer, customers, customer),
        ("orders", Purchase, orders, order),
        ("lineitem", Item, orders * _ITEMS_PER_ORDER, item),
    ]
    for stream, (name, record_type, count, make) in enumerate(tables, start=1):
        generated(ctx, record_type, count, seed, make, stream=stream).write(folder / f"{name}.{suffix}")


def _money(cents: Ints) -> Batch[Money]:
    """Make a batch of decimals from whole cents, with no Python object for each."""
    halves = np.stack([cents, cents >> 63], axis=1)  # The high half of a 128-bit integer repeats the sign.
    return Batch(datatype_for(Money), Primitive(halves.view(INT128)[:, 0]))
