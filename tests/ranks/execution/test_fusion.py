"""Consecutive stages as one function of machine code."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated

import pytest
from harness import on_ranks

from mapred import Context, Digits, JobError, mapper
from mapred.api.context import job_of
from mapred.compiler import fused_tiers
from mapred.compiler.job_compiler import Compiler

ALWAYS = {"MAPRED_COMPILE": "always"}


def counting_compilations(monkeypatch):
    texts = []
    machine_code = Compiler.machine_code
    monkeypatch.setattr(Compiler, "machine_code", lambda self, text: texts.append(text) or machine_code(self, text))
    return texts


@mapper
def digits(number: int, *, base: int) -> Iterator[tuple[int, list[int]]]:
    seen = []
    while number:
        seen.append(number % base)
        yield number, seen
        number //= base


@on_ranks(3, env=ALWAYS)
def test_many_stages_are_compiled_once_and_count_as_compiled(monkeypatch):
    texts = counting_compilations(monkeypatch)
    with Context() as ctx:
        seen = ctx.counter("seen")
        data = ctx.range(3000).filter(lambda i: seen.add() or i % 3).map(digits, base=7)
        data = data.filter(lambda pair: pair[1].pop() > 1).values().key_by(lambda found: len(found), int)
        expected = [
            (len(found), list(found)) for i in range(3000) if i % 3 for _, found in digits(i, base=7) if found[-1] > 1
        ]
        assert data.collect() == expected and seen.value == 3000
        assert len(texts) == 1
        assert all(
            each.reason is None and not each.interpreted_records for each in job_of(ctx).compiler.functions.values()
        )


@on_ranks(1, env=ALWAYS)
def test_a_value_is_converted_to_its_declared_type_between_stages(monkeypatch):
    texts = counting_compilations(monkeypatch)
    with Context() as ctx:
        kind = tuple[float, int, Annotated[Decimal, Digits(5, 2)] | None]
        data = (
            ctx.range(2).map(lambda i: (i, i > 0, i or None), kind).map(lambda row: f"{row[0]} {row[1]} {row[2]}", str)
        )
        assert data.collect() == ["0.0 0 None", "1.0 1 1.00"] and len(texts) == 1
        with pytest.raises(JobError, match="over 3 digits"):
            ctx.range(2000).map(lambda i: (i, i, i), kind).map(lambda row: row[1], int).sum()


@on_ranks(1, env=ALWAYS)
def test_the_error_of_an_earlier_stage_comes_first_within_a_chunk():
    with Context() as ctx, pytest.raises(JobError, match=r"record 90: .*ZeroDivision"):
        ctx.from_local(range(100), int).filter(lambda i: 1 / (i - 90)).map(lambda i: [0][i], int).collect()


@on_ranks(1, env=ALWAYS)
def test_a_long_record_is_left_to_the_stages_and_counted_once(monkeypatch):
    def long(i):
        seen.add()
        return sum(j * j % 7 for j in range(5_000_000 if i == 50 else 1))

    monkeypatch.setattr(fused_tiers, "_LONGEST_RUN", 0.0)
    texts = counting_compilations(monkeypatch)
    with Context() as ctx:
        seen = ctx.counter("seen")
        assert ctx.from_local(range(100), int).map(long, int).filter(lambda total: total > 0).count() == 1
        assert seen.value == 100 and len(texts) > 1


@on_ranks(1)
def test_take_ends_behind_an_endless_mapper_and_a_filter():
    @mapper
    def endless(start: int) -> Iterator[int]:
        while True:
            yield (start := start + 1)

    with Context() as ctx:
        assert ctx.range(1).map(endless).filter(lambda i: i < 3).take(2) == [1, 2]
