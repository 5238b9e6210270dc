"""The app that ranks customers by their returns, against DuckDB, on the tables that generate makes."""

from pathlib import Path

import duckdb
import pytest
from harness import failure, full, mapred, succeeded

QUERY = """
    select c_custkey, c_name, sum(l_extendedprice::decimal(15, 2) * (1 - l_discount::decimal(15, 2))) as revenue,
        c_acctbal::decimal(15, 2), n_name
    from 'sales/customer.{0}' join 'sales/orders.{0}' on c_custkey = o_custkey
        join 'sales/lineitem.{0}' on l_orderkey = o_orderkey join 'sales/nation.{0}' on c_nationkey = n_nationkey
    where o_orderdate >= '{1}' and o_orderdate < '1994-01-01' and l_returnflag = 'R'
    group by all order by revenue desc, c_custkey limit {2}
"""


@pytest.mark.parametrize(
    ("suffix", "orders", "since", "top", "flags"),
    [
        ("parquet", 5000, "1993-10-01", 10, []),
        full("csv", 100_000, "1992-01-01", 500, ["--memory", "1M"]),
        full("jsonl", 5000, "1993-01-01", 1000, ["--balancer", "steal", "--no-combine"]),
    ],
)
def test_it_agrees_with_duckdb(suffix, orders, since, top, flags):
    succeeded(mapred("generate", "sales", "sales", "--orders", orders, "--suffix", suffix))
    succeeded(mapred("run", "apps.returns", "sales", "--since", since, "--top", top, *flags, "-o", "top.parquet"))
    expected = duckdb.sql(QUERY.format(suffix, since, top)).fetchall()
    assert len(expected) >= 10 and duckdb.sql("from 'top.parquet'").fetchall() == expected


def test_the_tables_do_not_depend_on_the_ranks():
    for ranks in 1, 3:
        succeeded(mapred("generate", "sales", ranks, "--orders", 17_000, "--suffix", "csv", ranks=ranks))
    assert [file.read_bytes() for file in sorted(Path("1").iterdir())] == [
        file.read_bytes() for file in sorted(Path("3").iterdir())
    ]


def test_it_has_an_example_and_names_a_missing_table():
    done = succeeded(mapred("run", "apps.returns"))
    assert done.stderr.count("No input") == 1 and done.stdout.count("Customer#") == 10
    assert "nowhere needs one file or folder for the table nation" in failure("apps.returns", "nowhere")
