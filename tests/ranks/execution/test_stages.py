"""filter, map with any callable, key_by, keys and values."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import pytest
from harness import on_ranks, write

from mapred import Batch, Context, JobError, UsageError, mapper


class Sale(NamedTuple):
    shop: str
    price: float | None
    tags: list[str]


SALES = [Sale(f"s{i % 7}", i / 2 if i % 5 else None, ["t"] * (i % 3)) for i in range(300)]


@on_ranks(3)
def test_any_callable_filters_maps_and_keys():
    with Context() as ctx:
        sales = ctx.from_local(SALES[100 * ctx.rank :][:100], Sale)
        assert sales.filter(lambda sale: sale.tags).collect() == [sale for sale in SALES if sale.tags]
        assert sales.filter(lambda sale: False).collect() == []
        assert sales.filter(bool).map(itemgetter(1), float | None).collect() == [sale.price for sale in SALES]
        keyed = sales.key_by(lambda sale: (sale.shop, len(sale.tags)), tuple[str, int])
        assert keyed.collect() == [((sale.shop, len(sale.tags)), sale) for sale in SALES]
        assert keyed.values().collect() == SALES
        assert keyed.keys().keys().map(str.upper, str).collect() == [sale.shop.upper() for sale in SALES]


@on_ranks(1)
def test_keys_stay_with_their_records_when_they_outgrow_a_chunk():
    with Context() as ctx:
        assert ctx.range(3000).key_by(lambda n: str(n) * 300, str).collect() == [(str(n) * 300, n) for n in range(3000)]


@on_ranks(3)
def test_a_mapper_filters_and_keys_a_batch_at_a_time():
    @mapper
    def even(numbers: Batch[int]) -> Batch[bool]:
        return Batch.of(bool, numbers.array % 2 == 0)

    @mapper
    def too_few(numbers: Batch[int]) -> Batch[bool]:
        return even(numbers[1:])

    with Context() as ctx:
        assert ctx.range(9).filter(even).collect() == [0, 2, 4, 6, 8]
        assert ctx.range(2).key_by(even, bool).collect() == [(True, 0), (False, 1)]
        assert ctx.range(2).map(even, bool).collect() == [True, False]
        with pytest.raises(JobError, match="too_few: expected one result for each of"):
            ctx.range(9).filter(too_few).count()


@on_ranks(1)
def test_an_error_names_the_line_through_any_number_of_filters():
    with Context() as ctx:
        data = ctx.read(write("n.txt", "".join(f"{n}\n" for n in range(50))), str).map(int, int)
        for _ in range(400):
            data = data.filter(lambda n: n % 3).key_by(abs, int).keys()
        with pytest.raises(JobError, match=r"n.txt:32: map\(lambda at test_stages.py:\d+\) raised ZeroDivision"):
            data.filter(lambda n: n > 10).map(lambda n: 1 // (n - 31), int).count()
        with pytest.raises(JobError, match=r"n.txt:2: key_by\(lambda .*\): expected str, got 1"):
            data.key_by(lambda n: n, str).count()


@on_ranks(3)
def test_a_function_cannot_use_a_dataset():
    with Context() as ctx:
        other = ctx.range(5)
        with pytest.raises(UsageError, match="a function that collect runs called count on a dataset"):
            ctx.range(7).filter(lambda n: n < other.count()).collect()
        assert other.count() == 5


@on_ranks(1)
def test_a_wrong_use_is_refused_at_the_call():
    def of_text(text: str) -> bool: ...
    def of_batch(batch: Batch[int]) -> Batch[bool]: ...
    def yielding(n):
        yield n

    @mapper
    def many(n: int) -> Iterator[bool]: ...

    with Context() as ctx:
        numbers = ctx.range(3)
        for use, complaint in [
            (lambda: numbers.map(abs), r"abs is not a mapper.*map\(f, int\)"),
            (lambda: numbers.map(abs, list), "map takes a function and then its result's type, but list is not"),
            (lambda: numbers.filter("n > 1"), "filter needs a function of one record"),
            (lambda: numbers.filter(of_text), "of_text takes str, but filter gives it .*int"),
            (lambda: numbers.filter(of_batch), "decorate it with @mapper"),
            (lambda: numbers.filter(many), "filter needs one bool for each record"),
            (lambda: numbers.map(yielding, int), "must return one result for map; if it yields"),
            (lambda: numbers.map(str, str).map(of_text, str), "of_text returns bool, but map was told str"),
            (lambda: numbers.key_by(abs, int).top(1, key=lambda k, v: v), "top gives it one tuple.*whole tuple"),
            (lambda: numbers.map(range, Iterator[int]), "map a @mapper that yields"),
            (lambda: numbers.key_by(abs), r"as in key_by\(f, int\)"),
            (lambda: numbers.key_by(abs, set[int]), "cannot be a key"),
            (lambda: numbers.key_by(abs, int).filter(lambda k, v: k), "take the whole tuple"),
            (lambda: numbers.keys(), "keys needs pairs.*range gives int; make them with key_by"),
        ]:
            with pytest.raises(UsageError, match=complaint):
                use()
        with pytest.raises(AttributeError, match="'flatMap'; use map, with a @mapper that yields"):
            numbers.flatMap(range)
        with pytest.raises(TypeError, match=r"iterate over its collect\(\)"):
            list(numbers)
