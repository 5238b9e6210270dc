"""Random wide tables with clustered values, nulls and NaNs, and the source of random functions of their rows."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal

PRELUDE = """
from collections.abc import Iterator
from mapred import Batch, mapper, pairs, reducer, reducers
Money = Annotated[Decimal, Digits(9, 2)]
Total = Annotated[Decimal, Digits(20, 2)]

class Inner(NamedTuple):
    a: int
    b: str

{header}
    id: int
    small: np.int16
    size: float
    tip: float | None
    rank: int | None
    name: str
    label: str | None
    day: date
    moment: datetime
    price: Money
    flag: bool
    tags: list[int]
    inner: Inner

    @property
    def double(self):
        return 2 * self.id

    def is_named(self, name):
        return self.name == name

def gross(row, rate=2):
    return row.size * rate

LIMIT = 150
NAMES = {{"n03", "n17"}}
"""
NAMED_TUPLE = "class Row(NamedTuple):"
DATACLASS = "@dataclass\nclass Row:"
HEADERS = NAMED_TUPLE, DATACLASS
FIELDS = {
    "id": "int",
    "small": "np.int16",
    "size": "float",
    "tip": "float | None",
    "rank": "int | None",
    "name": "str",
    "label": "str | None",
    "day": "date",
    "price": "Money",
    "flag": "bool",
    "tags": "list[int]",
    "inner": "Inner",
    "inner.a": "int",
}
ROWS = 240


def columns(chance):
    """Give the values of each field. Most rise with the row, so that the ranges of row groups differ."""

    def sometimes(odd, value):
        """The odd value comes in one stretch of rows."""
        start = chance.randrange(-ROWS, ROWS)
        stretch = range(start, start + chance.choice([1, 5, 70]))
        return [odd if i in stretch else value(i) for i in range(ROWS)]

    return {
        "id": list(range(ROWS)),
        "small": [i // 20 - 3 for i in range(ROWS)],
        "size": sometimes(math.nan, lambda i: (i // 40) / 2),
        "tip": sometimes(None, lambda i: math.nan if i == 7 else i / 4),
        "rank": sometimes(None, lambda i: ROWS - i),
        "name": [f"n{i // 10:02}" for i in range(ROWS)],
        "label": sometimes(None, lambda i: "é" * (i // 60)),
        "day": [date(2019, 6, 1) + timedelta(5 * i) for i in range(ROWS)],
        "moment": [datetime(2020, 1, 1) + timedelta(hours=i) for i in range(ROWS)],
        "price": [Decimal(i * 25).scaleb(-2) for i in range(ROWS)],
        "flag": [i < 100 for i in range(ROWS)],
        "tags": [[i, 1][: 1 + i % 2] for i in range(ROWS)],
        "inner": [{"a": i % 7, "b": "x" * (i % 3)} for i in range(ROWS)],
    }


def condition(chance, row, depth=2):
    """Give an expression about a row. Some raise for some rows."""
    if depth and chance.random() < 0.55:
        first, second = condition(chance, row, depth - 1), condition(chance, row, depth - 1)
        return chance.choice(
            [f"({first} and {second})", f"({first} and {second})", f"({first} or {second})", f"(not {first})"]
        )
    i = chance.randrange(-10, ROWS + 10)
    op = chance.choice(["<", "<=", ">", ">=", "==", "!="])
    choices = [
        f"#.id {op} {i}",
        f"{i} {op} #.id",
        f"{i} <= #.id < {i + 30}",
        f"#.id {op} LIMIT",
        f"#.id * -2 + 5 {op} {-2 * i}",
        f"#.id // 50 {op} {i // 50}",
        f"#.id % 7 {op} {i % 9}",
        f"100 // (#.id - {i}) {op} 3",
        f"#.double {op} {2 * i}",
        f"#.id in {{{i}, {i + 99}, 500}}",
        f"#.id not in range({i}, {i + 90})",
        f"#.id {op} #.rank",
        f"#.small {op} {i // 20 - 3}",
        f"#.size {op} {i // 40 / 2}",
        f"gross(#) {op} {i // 40}",
        f"#.size in (0.0, {i // 40 / 2})",
        f"#.tip {op} {i / 4}",
        f"(#.tip is not None and #.tip {op} {i / 4})",
        f"(#.rank and #.rank {op} {i})",
        "#.rank is None",
        f"#.name {op} 'n{i // 10:02}'",
        f"#.is_named('n{i // 10:02}')",
        "#.name in NAMES",
        f"#.name.startswith('n{i // 100}')",
        f"#.label {op} 'é'",
        f"#.day {op} date(2019, 6, 1) + timedelta({5 * i})",
        f"#.day.year {op} {2019 + i // 70}",
        f"#.day.month {op} {i % 12}",
        f"#.moment {op} datetime(2020, 1, {1 + abs(i) // 24})",
        f"#.price {op} Decimal('{i / 4}')",
        f"#.price {op} {i // 4}",
        "#.flag",
        f"len(#.tags) {op} 1",
        f"#.inner.a {op} {i % 9}",
    ]
    return chance.choice(choices).replace("#", row)


def value(chance, row):
    """Give an expression of a row, and its type."""
    if chance.random() < 0.7:
        name = chance.choice(list(FIELDS))
        return f"{row}.{name}", FIELDS[name]
    choices = [
        ("#.id * 3", "int"),
        ("#.id", "float"),
        ("#.rank", "int"),
        ("#.id ** 9", "int"),
        ("#.id if #.flag else None", "int | None"),
        ("gross(#, rate=4)", "float"),
        ("#.price * 2", "Total"),
        ("#.name.upper()", "str"),
        ("len(repr(#))", "int"),
        ("#.tags.pop()", "int"),
        ("(#.name, #.day.year)", "tuple[str, int]"),
    ]
    text, kind = chance.choice(choices)
    return text.replace("#", row), kind
