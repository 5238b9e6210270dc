"""Random pipelines over wide Parquet tables give the same results, errors and counters however the engine runs them.

The plain way reads everything, interprets the stages one by one, calls every reducer, and shuffles every join.
"""

import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import on_ranks
from harness.compiling import module
from harness.joins import filter_any_input, force
from harness.random_tables import HEADERS, PRELUDE, columns, condition, value
from harness.seeds import seeds

from mapred import Context, JobError
from mapred.api.context import job_of
from mapred.comm import mpi
from mapred.compiler.fused_tiers import FusedTiers
from mapred.execution import pipeline, scan
from mapred.io.pushdown import READ_ALL
from mapred.operators import reduce
from mapred.operators.join.choice import Choice
from mapred.udf.combiner import Combiner

KEYS = (
    ("#.inner.a", "int"),
    ("#.name", "str"),
    ("#.rank", "int | None"),
    ("(#.flag, #.label)", "tuple[bool, str | None]"),
)
PIPELINES_PER_SEED = 3


def stage(chance, number, kind, row):
    """Give the lines of a lazy stage for `data`, its new type, and how a lambda's `x` then reaches the row."""
    match chance.randrange(7):
        case 0 | 1 | 2:
            counted = "seen.add() or " if chance.random() < 0.15 else ""
            return [f"data = data.filter(lambda x: {counted}{condition(chance, row)})"], kind, row
        case 3:
            text, key = value(chance, row)
            return (
                [f"data = data.key_by(lambda x: {text}, {key})"],
                f"tuple[{key}, {kind}]",
                row.replace("x", "x[1]", 1),
            )
        case 4:
            text, other = value(chance, row)
            kind = f"tuple[Row, {other}]"
            return [f"data = data.map(lambda x: ({row}, {text}), {kind})"], kind, "x[0]"
        case 5:
            return [f"data = data.key_by(lambda x: {row}.id % 3, int).values()"], kind, row
    lines = [
        "@mapper",
        f"def some{number}(x: {kind}) -> Iterator[Row]:",
        f"    if {condition(chance, row)}:",
        f"        yield {row}",
        *[f"        if {condition(chance, row)}:", f"            yield {row}"] * chance.randrange(2),
        f"data = data.map(some{number})",
    ]
    return lines, "Row", "x"


def ending(chance, row):
    key, key_kind = chance.choice(KEYS)
    keyed = f"data.map(lambda x: {row}, Row).key_by(lambda x: {key.replace('#', 'x')}, {key_kind})"
    text, kind = value(chance, row)
    match chance.randrange(7):
        case 0:
            return ["return data.count()"]
        case 1:
            return [f"return data.map(lambda x: {text}, {kind}).collect()"]
        case 2:
            field, kind = chance.choice([("id", "int"), ("size", "float"), ("tip", "float | None"), ("price", "Total")])
            paired = f"{keyed}.map(lambda x: (x[0], x[1].{field}), tuple[{key_kind}, {kind}])"
            return [f"return by_text({paired}.reduce(reducers.{chance.choice(['sum', 'mean', 'max', 'min'])}))"]
        case 3:
            return [f"return by_text({keyed}.reduce(reducers.count))"]
        case 4:
            body = chance.choice(
                [
                    f"return sorted(repr({value(chance, 'r')[0]}) for r in rows if {condition(chance, 'r')})",
                    f"last = max(rows, key=lambda r: r.id); return [repr({value(chance, 'last')[0]})]",
                    "return sorted(map(repr, rows))",
                ]
            )
            header = f"def listed(key: {key_kind}, rows: list[Row]) -> list[str]:"
            return ["@reducer", header, f"    {body}", f"return by_text({keyed}.reduce(listed))"]
        case 5:
            first = chance.randrange(200)
            few = f"ctx.range(30).map(lambda i: ({first} + i // 2, i), tuple[int, int])"
            by_id = f"data.map(lambda x: {row}, Row).key_by(lambda x: x.id, int)"
            left, right = chance.sample([few, by_id], 2)
            how = chance.choice(["inner", "left", "outer", "semi", "anti"])
            return [f"return by_text({left}.join({right}, how={how!r}))"]
    return ["return data.take(3)"]


def source_of(chance):
    lines, kind, row = (
        [f"data = ctx.read('in.parquet', Row, errors={chance.choice(['raise', 'raise', 'skip'])!r})"],
        "Row",
        "x",
    )
    for number in range(chance.randint(1, 4)):
        more, kind, row = stage(chance, number, kind, row)
        lines += more
    body = "".join(f"    {line}\n" for line in lines + ending(chance, row))
    by_text = "def by_text(data):\n    return sorted(map(repr, data.collect()))\n"
    return f"{PRELUDE.format(header=chance.choice(HEADERS))}\n{by_text}\ndef main(ctx, seen):\n{body}"


def write_table(chance):
    values = columns(chance)
    if chance.random() < 0.15:  # A bad value, which must be found whether or not its field is used.
        name, bad = chance.choice([("name", None), ("small", 70_000), ("day", None), ("id", None)])
        values[name][chance.randrange(len(values[name]))] = bad
    options = {"row_group_size": chance.choice([20, 60]), "write_statistics": chance.random() < 0.9}
    if mpi.world().rank == 0:
        pq.write_table(pa.table(values), "in.parquet", **options)
    mpi.world().Barrier()


def outcome(main):
    """Give what a pipeline has returned and counted, or its error. Also what its steps have not read."""
    try:
        with Context() as ctx:
            found = repr(main(ctx, ctx.counter("seen"))), ctx.counter("seen").value
    except JobError as error:
        # On several ranks, timing decides which bad record is met first.
        return re.sub(r"0x\w+", "", str(error).splitlines()[0]) if mpi.world().size == 1 else JobError, set()
    return found, {name.split()[0] for step in job_of(ctx).history.steps for name in step.skipped}


@on_ranks(1)
def compare(monkeypatch, seed):
    chance = random.Random(seed)
    for _ in range(PIPELINES_PER_SEED):
        write_table(chance)
        source = source_of(chance)
        main = module(source)["main"]
        with monkeypatch.context() as plainly:
            plainly.setenv("MAPRED_COMPILE", "never")
            plainly.setattr(pipeline, "_pushdown", lambda *_: READ_ALL)
            plainly.setattr(scan, "fused", lambda task, stages, chain_of: stages)
            plainly.setattr(reduce, "accumulator_for", Combiner)
            force(plainly, Choice("shuffle"))
            expected, _ = outcome(main)
        with monkeypatch.context() as fully:
            fully.setenv("MAPRED_COMPILE", "always")
            filter_any_input(fully)
            try_run = FusedTiers.try_run
            fully.setattr(FusedTiers, "try_run", lambda *given, run=try_run: Path("fused").touch() or run(*given))
            found, skipped = outcome(main)
        for name in skipped:
            Path(name).touch()
        has_two_sources_of_errors = isinstance(found, str) and ".join(" in source
        assert found == expected or (has_two_sources_of_errors and isinstance(expected, str)), (
            f"{source[source.index('def main') :]}\n{str(found)[:900]}\n{str(expected)[:900]}"
        )


@pytest.mark.parametrize("seed", seeds(6, stop=200))
def test_a_random_pipeline_gives_the_same_as_the_plain_way(seed):
    on_ranks(3 if seed % 3 == 2 else 1)(compare.__wrapped__)(monkeypatch=None, seed=seed)


def test_the_random_pipelines_skip_and_fuse():
    for seed in range(0, 30, 3):
        test_a_random_pipeline_gives_the_same_as_the_plain_way(seed)
        if all(Path(name).exists() for name in ("fused", "column", "row")):
            return
    pytest.fail(f"they have only come to {sorted(path.name for path in Path().iterdir())}")
