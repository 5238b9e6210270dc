"""Reading under a real mpiexec."""

import csv
import gzip
import json
import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import app, failure, full, mapred, on_ranks, rows, succeeded, write

from mapred import Context
from mapred.api.context import job_of
from mapred.io.files import open_source
from mapred.io.options import ReadOptions
from mapred.types.annotations import datatype_for

NOTES = """
    class Note(NamedTuple):
        text: str
        number: int

    @job
    def main(ctx: Context, inputs: list[Path]) -> Dataset[Note]:
        return ctx.read(inputs, Note)
"""


def copier(record):
    return app(f"""
    @job
    def main(ctx: Context, inputs: list[Path]) -> Dataset[{record}]:
        return ctx.read(inputs, {record})
    """)


@pytest.mark.parametrize("ranks", [1, 3, full(7)])
def test_tables_of_every_format_give_their_rows_in_order(ranks):
    rng = random.Random(5)
    pieces = ["é", '"', ",", "\t", "\r\n", "\nfake,1\n", "word "]
    notes = [{"text": "".join(rng.choices(pieces, k=rng.randrange(30))), "number": i} for i in range(2000)]
    for name, sep in (("in.csv", ","), ("in.tsv", "\t")):
        with open(name, "w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, ["number", "text"], delimiter=sep)
            writer.writeheader()
            writer.writerows(notes)
    lines = "\n".join(map(json.dumps, notes)).encode()
    write("in.jsonl", lines)
    write("in.jsonl.gz", gzip.compress(lines))
    pq.write_table(pa.Table.from_pylist(notes), "in.parquet", row_group_size=150)
    assert rows(app(NOTES), "in.*", ranks=ranks) == notes * 5


def test_edge_lists_give_their_edges_in_order():
    edges = np.random.default_rng(6).integers(1, 40, (3000, 2))
    np.save("a.npy", edges)
    np.savetxt("b.txt", edges, "%d", header="a graph")
    np.savetxt(
        "c.mtx", edges, "%d", header="%%MatrixMarket matrix coordinate pattern symmetric\n39 39 3000", comments=""
    )
    both_ways = [edge for a, b in edges.tolist() for edge in ([[a, b]] if a == b else [[a, b], [b, a]])]
    found = rows(copier("tuple[int, int]"), "a.npy", "b.txt", "c.mtx", ranks=5)
    assert [[row["key"], row["value"]] for row in found] == edges.tolist() * 2 + both_ways


def test_more_ranks_than_rows():
    files = write("a.csv", "text,number\na,1"), write("b.csv", ""), write("c.csv", "text,number\n")
    assert rows(app(NOTES), *files, ranks=5) == [{"text": "a", "number": 1}]


def test_a_bad_row_on_the_last_rank_is_reported_once_or_counted():
    write("in.csv", "text,number\n" + '"a\nb",1\n' * 1000 + "c,lots\nd,\n")
    assert failure(app(NOTES), "in.csv").count("in.csv:2002: in column 'number', expected int, got 'lots'") == 1
    done = succeeded(mapred("run", "app.py", "in.csv", "--errors", "skip", "-o", "out.jsonl"))
    assert "skipped 2 " in done.stderr


def test_every_option_is_a_flag():
    write("in.dat", "! über\r\n'a/ü'/1,5/03.02.2001\r\n".encode("cp1252"))
    flags = "--format csv --sep / --no-header --comment ! --encoding cp1252 --decimal , --dates %d.%m.%Y --quote '"
    assert rows(copier("tuple[str, float, date]"), "in.dat", *flags.split()) == [["a/ü", 1.5, "2001-02-03"]]


def test_one_large_archive_is_said_to_leave_ranks_idle():
    write("in.txt.gz", gzip.compress(random.Random(7).randbytes(400_000).hex("\n", 50).encode()))
    done = succeeded(mapred("run", copier("str"), "in.txt.gz", "-o", "out.txt"))
    assert done.stderr.count("other ranks are idle") == 1


@on_ranks(5)
def test_any_rank_can_read_any_split_wherever_quotes_are_cut():
    rng, datatype = random.Random(8), datatype_for(tuple[str, int])
    notes = [("\nfake,1" * rng.choice([0, 1, 300]), n) for n in range(30)]
    with Context() as ctx:
        for name, some in (("a.csv", notes[:20]), ("b.csv", []), ("c.csv.gz", notes[20:22]), ("d.csv", notes[22:])):
            ctx.from_local(some if ctx.rank == 0 else [], tuple[str, int]).write(name)
        source = open_source(sorted(os.listdir()), datatype, ReadOptions(), job_of(ctx).memory)
        splits = range(source.prepare(job_of(ctx).comm))
        assert [row for split in splits for rows, _ in source.read(split) for row in datatype.decode(rows)] == notes
