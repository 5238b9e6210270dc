"""What a pass leaves unread in each kind of input, and what it says of that."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import app, mapred, on_ranks, succeeded, write
from harness.joins import filter_any_input
from harness.stopping import run, save_eagerly, work

from mapred import Batch, Context, JobError, mapper, pairs, reducer, reducers
from mapred.api.context import job_of
from mapred.comm import mpi
from mapred.metrics.skipped import Skipped


class Sale(NamedTuple):
    year: int
    units: int
    price: float = 0.0


def on_rank_0(make):
    if mpi.world().rank == 0:
        make()
    mpi.world().Barrier()


def skipped(ctx):
    """Give what the last step or pass has not read."""
    return Skipped(*ctx.comm.bcast(ctx.rank or tuple(Skipped.of(job_of(ctx).history.steps[-1].skipped))))


def sales():
    table = pa.table({"year": np.arange(900) // 100, "units": np.arange(900), "price": np.ones(900)})
    pq.write_table(table, "in.parquet", row_group_size=100)


def partitions(suffix, own_year=None):
    """Write a file for each of three years. That of 2022 may have a column for the year."""
    for year in 2022, 2023, 2024:
        path = Path(f"t/year={year}/part.{suffix}")
        path.parent.mkdir(parents=True)
        fields = {"year": own_year} if own_year and year == 2022 else {}
        fields |= {"units": year - 2020, "price": 1.5}
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist([fields]), path)
        elif suffix == "npy":
            np.save(path, np.array([tuple(fields.values())], [(name, type(each)) for name, each in fields.items()]))
        elif suffix == "h5":
            with h5py.File(path, "w") as file:
                file.update({name: [each] for name, each in fields.items()})
        elif suffix == "csv":
            path.write_text(f"{','.join(fields)}\n{','.join(map(str, fields.values()))}\n")
        else:
            path.write_text(json.dumps(fields))


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "npy", "h5"])
@pytest.mark.parametrize("own_year", [None, 2030])
@on_ranks(3)
def test_folders_are_ruled_out_unless_a_file_has_its_own_column(suffix, own_year):
    on_rank_0(lambda: (partitions(suffix, own_year), write(f"t/year=2023/damaged.{suffix}", b"\xff\xfe\0")))
    with Context() as ctx:
        data = ctx.read("t", Sale)
        found = data.filter(lambda sale: sale.units > 0 and sale.year > 2023).collect()
        assert found == [Sale(2030, 2, 1.5)] * bool(own_year) + [Sale(2024, 4, 1.5)]
        assert skipped(ctx).files == 2 + (not own_year)
        with pytest.raises(JobError, match="damaged"):
            data.filter(lambda sale: sale.year == 2023).count()


@on_ranks(3)
def test_a_folder_is_read_if_any_rank_or_a_changed_value_needs_it():
    on_rank_0(lambda: partitions("csv"))
    with Context(balancer="hash") as ctx:
        year = 2022 + ctx.rank
        assert ctx.read("t", Sale).filter(lambda sale: sale.year == year).count() >= 2
    with Context(mpi.library().COMM_SELF) as ctx:
        wanted = {2022}
        data = ctx.read("t", Sale).filter(lambda sale: sale.year in wanted)
        assert data.map(lambda sale: wanted.add(2024) or sale.year, int).collect() == [2022, 2024]


@on_ranks(3)
def test_unused_datasets_of_hdf5_are_not_read_unless_they_may_be_refused():
    def make():
        with h5py.File("in.h5", "w") as file:
            file.update({"year": np.arange(50, dtype=np.int16), "units": np.arange(50), "price": np.arange(50.0)})
            file["price"].attrs["_FillValue"] = -1.0

    on_rank_0(make)
    with Context() as ctx:
        assert ctx.read("in.h5", Sale).map(lambda sale: sale.units, int).sum() == 1225
        assert skipped(ctx).columns == ["year"]


@on_ranks(3)
def test_batches_counts_and_the_keys_of_joins_need_few_columns(monkeypatch):
    filter_any_input(monkeypatch)

    @mapper
    def keyed(rows: Batch[Sale]) -> Batch[tuple[int, Sale]]:
        return pairs(rows["year"], rows)

    on_rank_0(sales)
    with Context() as ctx:
        data = ctx.read("in.parquet", Sale)
        assert data.count() == 900 and skipped(ctx).columns == ["price", "units", "year"]
        assert dict(data.map(keyed).reduce(reducers.count).collect()) == dict.fromkeys(range(9), 100)
        assert skipped(ctx).columns == ["price", "units"]
        few = ctx.from_local([(250 + ctx.rank, 0)], tuple[int, int])
        assert few.join(data.key_by(lambda sale: sale.units, int), how="semi").count() == 3
        assert skipped(ctx) == (["price", "year"], 8, 0)


@on_ranks(1)
def test_a_record_is_whole_wherever_an_error_or_a_reject_shows_it():
    @mapper
    def twice(sale: Sale) -> Iterator[Sale]:
        yield sale
        yield sale

    on_rank_0(sales)
    with Context() as ctx, pytest.raises(JobError, match=r"Sale\(year=0, units=5, price=1.0\)"):
        ctx.read("in.parquet", Sale).map(twice).map(lambda sale: 1 // (sale.units - 5), int).sum()
    with Context(rejects="bad.jsonl") as ctx:
        ctx.read("in.parquet", Sale).map(lambda sale: 1 // (sale.units - 5), int).sum()
    assert json.loads(Path("bad.jsonl").read_text())["record"] == {"year": 0, "units": 5, "price": 1.0}


def test_the_stats_and_the_summary_name_what_was_not_read_and_each_place():
    sales()
    job = app("""
        class Sale(NamedTuple):
            year: int
            units: int
            price: float

        @job
        def main(ctx: Context) -> Dataset[tuple[int, int]]:
            late = ctx.read("in.parquet", Sale).filter(lambda sale: sale.year >= 7)
            return late.key_by(lambda sale: sale.year, int).reduce(reducers.count)
    """)
    line = next(number for number, text in enumerate(Path(job).read_text().splitlines(), 1) if ".reduce(" in text)
    said = succeeded(mapred("run", job, "--stats", "stats.json")).stderr
    (step,) = json.loads(Path("stats.json").read_text())["steps"]
    assert step["place"] == f"{job}:{line}" and f", at {job}:{line}\n" in said
    assert step["skipped"] == {"columns": ["price", "units"], "row_groups": 7, "files": 0}
    assert "not read: 7 row groups, 2 columns (price, units)\n" in said


@reducer
def total_units(year: int, sales: list[Sale]) -> float:
    return sum(sale.units for sale in sales)


@reducer
def total_price(year: int, sales: list[Sale]) -> float:
    return sum(sale.price for sale in sales)


@on_ranks(3)
def test_saved_work_that_lacks_a_field_does_not_serve_a_reducer_that_uses_it(monkeypatch):
    def totals(total):
        def driver(ctx):
            keyed = ctx.read("in.parquet", Sale).key_by(lambda sale: work(0.0002) or sale.year, int)
            return dict(keyed.reduce(total).collect())

        return driver

    save_eagerly(monkeypatch)
    on_rank_0(sales)
    assert run(totals(total_units), 3, 150, checkpoint="saved").result is None
    assert run(totals(total_price), 3, checkpoint="saved").result == dict.fromkeys(range(9), 100)
