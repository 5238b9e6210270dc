"""Time everyday jobs in plain Python beside DuckDB and Polars, and check that all answers agree."""

import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import common
from benchmarks.common import HERE, in_turn, mapred, python, row, table

TITLES = {
    "words": "the README's word count, 256 MB",
    "log": "filter and total 6M lines of a log",
    "revenue": "revenue by city and month, 20M rows",
    "mean": "mean of an optional column by 50,000 keys, 20M rows",
    "gaps": "longest gap for each of 1M customers, 20M rows",
    "json": "totals over nested JSON lines, 3M rows",
    "distinct": "distinct rows of 5M",
    "join": "join 5M rows to 1M",
    "sort": "sort 5M rows by a key function",
    "several": "three aggregates by 50,000 keys, 20M rows",
    "running": "running total for each of 1M customers, 5M rows",
    "numbered": "number 5M rows, and shuffle them",
}
PEERS = {"DuckDB": HERE / "others/everyday_duckdb.py", "Polars": HERE / "others/everyday_polars.py"}


def make_tables() -> None:
    """Uniformly random columns. DuckDB writes them, so that no file is laid out to suit mapred."""
    db = duckdb.connect(config={"threads": 1})
    db.execute("select setseed(0); create macro below(n) as floor(random() * n)::bigint")
    db.execute("""
        copy (select 'City ' || below(300) city, date '2023-01-01' + below(900)::int as day, 1 + below(9) units,
            below(100000) / 100 price, below(50000) product, if(below(4) = 0, null, 1 + below(5)) stars,
            below(1000000) customer, below(500000) as minute from range(20000000)) to 'sales.parquet';
        copy (from 'sales.parquet' limit 5000000) to 'recent.parquet';
        copy (select range customer, 'user' || below(1e9) || '@example.org' email from range(1000000) order by random())
            to 'customers.parquet';
        copy (select concat_ws(' ', 1700000000 + range, ['GET', 'GET', 'POST'][1 + below(3)], '/item/' || below(20000),
            [200, 200, 304, 404][1 + below(4)], below(900)) from range(6000000)) to 'requests.log' (header false);
        copy (select {'system': 'os' || below(9), 'mobile': below(3) > 0} device,
            ['w' || below(5000), 'w' || below(5000), 'w' || below(50)][:1 + below(3)] terms,
            if(below(5) = 0, null, below(9000) / 1000) as seconds from range(3000000)) to 'searches.jsonl';
    """)


def answer(program: str) -> list[pa.ChunkedArray]:
    """A program's output as flat columns of text and floats, with its rows sorted."""
    found = pq.read_table(f"{program}.parquet")
    while any(map(pa.types.is_struct, found.schema.types)):
        found = found.flatten()
    texts = [column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.date32()) for column in found.columns]
    columns = [
        column.cast(pa.string() if text else pa.float64()) for column, text in zip(found.columns, texts, strict=True)
    ]
    names = list(map(str, range(len(columns))))
    return pa.table(columns, names).sort_by([(name, "ascending") for name in names]).columns


def require_agreement(name: str) -> None:
    ours = answer("mapred")
    for peer in PEERS:
        for mine, theirs in zip(ours, answer(peer), strict=True):
            close = len(mine) == len(theirs) and mine.type == pa.float64() and np.allclose(mine, theirs, 1e-9, 0)
            if not (close or mine.equals(theirs)):
                sys.exit(f"{peer} and mapred disagree on {name}")


def main() -> None:
    options = common.options(__doc__).parse_args()
    with common.workspace():
        common.make_text(options.books)
        make_tables()
        table("seconds", "mapred", *PEERS, "mapred over the faster")
        for name, title in TITLES.items():
            peers = [python(script, name, 2) for script in PEERS.values()]
            ours, *theirs = in_turn(mapred("run", HERE / "everyday.py", name), *peers)
            require_agreement(name)
            row(title, *(f"{spent:.1f}" for spent in (ours, *theirs)), f"{ours / min(theirs):.2f}")


if __name__ == "__main__":
    main()
