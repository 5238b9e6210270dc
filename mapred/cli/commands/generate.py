"""The generate command. Each block of rows has a random stream of its own, so any rank count gives the same data."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Context, Dataset, Digits, Shape, job, mapper, pairs
from mapred.cli.commands.run import execute
from mapred.columns.column import Primitive
from mapred.errors import UsageError
from mapred.kernels.strings import hash_words
from mapred.types.annotations import datatype_for
from mapred.types.decimals import INT128
from mapred.udf.functions import Driver

__all__ = ["execute", "load_driver"]

Edge: TypeAlias = tuple[int, int]
Point: TypeAlias = Annotated[NDArray[np.float64], Shape(None)]
Money: TypeAlias = Annotated[Decimal, Digits(15, 2)]
Ints: TypeAlias = NDArray[np.int64]

_BLOCK = 1 << 16  # rows, or for points, numbers
_FEISTEL_ROUNDS = 6
_NATIONS = ("BRAZIL", "CANADA", "EGYPT", "FRANCE", "GERMANY", "INDIA", "JAPAN", "KENYA", "PERU", "VIETNAM")
_ITEMS_PER_ORDER, _ORDERS_PER_CUSTOMER = 4, 10
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_VOCABULARY = 50_000
_DOCUMENTS_PER_BLOCK = 1 << 10
_WORDS_PER_LINE = 12
_FIRST_DAY, _DAYS = np.datetime64("1992-01-01"), 2400


class Nation(NamedTuple):
    n_nationkey: int
    n_name: str


class Customer(NamedTuple):
    c_custkey: int
    c_name: str
    c_nationkey: int
    c_acctbal: Money


class Purchase(NamedTuple):
    o_orderkey: int
    o_custkey: int
    o_orderdate: date


class Item(NamedTuple):
    l_orderkey: int
    l_quantity: int
    l_extendedprice: Money
    l_discount: Money
    l_returnflag: str


class Document(NamedTuple):
    id: int
    text: str


def load_driver(name: str) -> Driver:
    if not isinstance(driver := globals().get(name), Driver):
        raise UsageError(f"cannot generate {name!r}; choose from rmat, gnm, points, zipf, sales and documents")
    return driver


@job
def rmat(
    ctx: Context,
    *,
    scale: int = 16,
    edges: int | None = None,
    a: float = 0.57,
    b: float = 0.19,
    c: float = 0.19,
    seed: int = 0,
) -> Dataset[Edge]:
    """An R-MAT graph, by default with the parameters of Graph 500. Edges may repeat.

    Args:
        scale: the vertices are numbered below 2 to this power
        edges: how many; by default 16 for each vertex
        a: the chance of the upper left quadrant
        b: that of the upper right
        c: that of the lower left
    """
    _require(1 <= scale <= 58, "--scale must be from 1 to 58")
    _require(min(a, b, c) >= 0 and a + b + c <= 1, "--a, --b and --c are chances, so they add up to at most 1")

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Edge]:
        source, target = np.zeros((2, len(rows)), np.int64)
        for _ in range(scale):
            draw = chance.random(len(rows))
            lower = draw >= a + b
            source, target = 2 * source + lower, 2 * target + ((draw >= a) ^ lower ^ (draw >= a + b + c))
        return pairs(Batch.of(int, source), Batch.of(int, target))

    return _generated(ctx, Edge, 16 << scale if edges is None else edges, seed, make)


@job
def gnm(ctx: Context, *, vertices: int = 1 << 16, edges: int | None = None, seed: int = 0) -> Dataset[Edge]:
    """An Erdős-Rényi graph: directed edges drawn evenly, with no loops and no repeats.

    Args:
        vertices: how many
        edges: how many; by default 16 for each vertex
    """
    possible = vertices * (vertices - 1)
    count = min(16 * vertices, possible) if edges is None else edges
    _require(2 <= vertices <= 1 << 31, "--vertices must be from 2 to 2147483648")
    _require(count <= possible, f"{vertices} vertices have at most {possible} edges")

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Edge]:
        source, other = np.divmod(_permuted(rows, possible, seed), vertices - 1)
        return pairs(Batch.of(int, source), Batch.of(int, other + (other >= source)))

    return _generated(ctx, Edge, count, seed, make)


@job
def points(
    ctx: Context, *, count: int = 100_000, dimensions: int = 3, clusters: int = 0, spread: float = 0.05, seed: int = 0
) -> Dataset[Point]:
    """Points in the unit cube.

    Args:
        count: how many
        clusters: gather them around this many centres; with 0 they lie evenly
        spread: the standard deviation around a centre
    """
    _require(1 <= dimensions <= _BLOCK, f"--dimensions must be from 1 to {_BLOCK}")
    _require(0 <= clusters * dimensions <= 1 << 26, "--clusters times --dimensions must be from 0 to 67108864")
    _require(spread >= 0, "--spread must not be negative")
    centres = np.random.default_rng(abs(seed)).random((clusters, dimensions))

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Point]:
        if not clusters:
            return Batch.of(Point, chance.random((len(rows), dimensions)))
        return Batch.of(Point, chance.normal(centres[chance.integers(clusters, size=len(rows))], spread))

    return _generated(ctx, Point, count, seed, make, _BLOCK // dimensions)


@job
def zipf(
    ctx: Context, *, count: int = 1_000_000, keys: int = 2000, exponent: float = 1.0, seed: int = 0
) -> Dataset[int]:
    """Keys from 1 up, of which key k comes in proportion to k to the power of minus the exponent.

    Args:
        count: how many to draw
        keys: how many there are to draw from
    """
    _require(1 <= keys <= 1 << 26, "--keys must be from 1 to 67108864")
    _require(exponent >= 0, "--exponent must not be negative")
    ends = np.cumsum(np.arange(1.0, keys + 1) ** -exponent)

    def make(chance: np.random.Generator, rows: Ints) -> Batch[int]:
        return Batch.of(int, 1 + np.searchsorted(ends, chance.random(len(rows)) * ends[-1]))

    return _generated(ctx, int, count, seed, make)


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
    _require(1 <= orders <= 1 << 50, "--orders must be from 1 to 2**50")
    customers = -(-orders // _ORDERS_PER_CUSTOMER)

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

    _require(not folder.is_file(), f"{folder} is a file; name a folder for the tables")
    folder.mkdir(parents=True, exist_ok=True)
    tables: list[tuple[str, type, int, Callable[..., Any]]] = [
        ("nation", Nation, len(_NATIONS), nation),
        ("customer", Customer, customers, customer),
        ("orders", Purchase, orders, order),
        ("lineitem", Item, orders * _ITEMS_PER_ORDER, item),
    ]
    for stream, (name, t, count, make) in enumerate(tables, 1):
        _generated(ctx, t, count, seed, make, stream=stream).write(folder / f"{name}.{suffix}")


@job
def documents(
    ctx: Context, *, count: int = 10_000, words: int = 300, copies: float = 0.3, junk: float = 0.1, seed: int = 0
) -> Dataset[Document]:
    """Texts of made-up words, some of which are edited copies of others.

    Args:
        count: how many
        words: about how long each is
        copies: the share that are an earlier text with one word in a hundred replaced; a copy may be copied again
        junk: the share that are only numbers
    """
    _require(1 <= words <= _BLOCK, f"--words must be from 1 to {_BLOCK}")
    _require(min(copies, junk) >= 0 and copies + junk <= 1, "--copies and --junk are shares, and add up to at most 1")
    vocabulary = np.array([_word(number) for number in range(_VOCABULARY)], object)

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Document]:
        def drawn(length: int) -> NDArray[Any]:
            return vocabulary[(_VOCABULARY ** chance.random(length)).astype(np.int64) - 1]  # by Zipf's law

        texts: list[NDArray[Any]] = []
        for kind in chance.random(len(rows)):
            length = int(chance.integers((words + 1) // 2, words * 3 // 2 + 1))
            if kind < copies and texts:
                original = texts[chance.integers(len(texts))]
                texts.append(np.where(chance.random(len(original)) < 0.01, drawn(len(original)), original))
            elif kind >= 1 - junk:
                texts.append(chance.integers(10**6, size=length).astype(str).astype(object))
            else:
                texts.append(drawn(length))
        return Batch.of(Document, id=rows, text=list(map(_in_lines, texts)))

    return _generated(ctx, Document, count, seed, make, _DOCUMENTS_PER_BLOCK)


def _word(number: int) -> str:
    """Spell a number in two syllables or more."""
    rest, last = divmod(number, len(_SYLLABLES))
    return (_word(rest) if rest >= len(_SYLLABLES) else _SYLLABLES[rest]) + _SYLLABLES[last]


def _in_lines(words: NDArray[Any]) -> str:
    lines = (words[start : start + _WORDS_PER_LINE] for start in range(0, len(words), _WORDS_PER_LINE))
    return "\n".join(f"{' '.join(line).capitalize()}." for line in lines)


def _money(cents: Ints) -> Batch[Money]:
    halves = np.stack([cents, cents >> 63], axis=1)
    return Batch(datatype_for(Money), Primitive(halves.view(INT128)[:, 0]))


def _generated(
    ctx: Context,
    t: Any,
    count: int,
    seed: int,
    make: Callable[[np.random.Generator, Ints], Any],
    block: int = _BLOCK,
    stream: int = 0,
) -> Dataset[Any]:
    _require(0 <= count < 1 << 63 and 0 <= seed < 1 << 63, "the count and --seed must be from 0 to 2**63 - 1")

    @mapper
    def generate(number: int) -> Batch[t]:
        rows = np.arange(number * block, min((number + 1) * block, count))
        made: Batch[t] = make(np.random.default_rng([seed, number + 1, stream]), rows)
        return made

    return ctx.range(-(-count // block)).map(generate)


def _permuted(numbers: Ints, size: int, seed: int) -> Ints:
    """Where a random permutation of range(size) takes these: a Feistel network, walked until it lands in range."""
    half = np.uint64((size.bit_length() + 1) // 2)
    mask, salts = (
        (np.uint64(1) << half) - np.uint64(1),
        np.random.default_rng(seed).integers(1 << 63, size=_FEISTEL_ROUNDS, dtype=np.uint64),
    )
    result, walking = numbers.astype(np.uint64), np.arange(len(numbers))
    while len(walking):
        left, right = result[walking] >> half, result[walking] & mask
        for salt in salts:
            left, right = right, left ^ (hash_words(right + salt) & mask)
        result[walking] = left << half | right
        walking = walking[result[walking] >= size]
    return result.astype(np.int64)


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise UsageError(rule)
