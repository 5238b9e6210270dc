"""The forms that a mapper can take."""

from collections.abc import Iterator

from harness import on_ranks

from mapred import Batch, Context, mapper


@on_ranks(3)
def test_every_form_of_mapper():
    def one(n: int) -> int:
        return 2 * n

    def many(n: int) -> Iterator[int]:
        yield 2 * n

    def to_batch(n: int) -> Batch[int]:
        return Batch.of(int, [2 * n])

    def to_batches(n: int) -> Iterator[Batch[int]]:
        yield from (Batch.of(int, []), to_batch(n))

    def of_batch(ns: Batch[int]) -> Batch[int]:
        return Batch.of(int, 2 * ns.array)

    def of_batch_to_many(ns: Batch[int]) -> Iterator[int]:
        yield from of_batch(ns)

    def of_batch_to_batches(ns: Batch[int]) -> Iterator[Batch[int]]:
        yield from (of_batch(ns[:1]), of_batch(ns[1:]))

    with Context() as ctx:
        for function in one, many, to_batch, to_batches, of_batch, of_batch_to_many, of_batch_to_batches:
            assert ctx.range(3000).map(mapper(function)).collect() == list(range(0, 6000, 2))
