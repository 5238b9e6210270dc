"""Jobs give the same with every kind of function compiled, and say what was."""

import json
from pathlib import Path

import pytest
from harness import app, failure, full, mapred, rows, succeeded, write

JOB = """
    class Sale(NamedTuple):
        shop: str
        price: float

    @mapper
    def parse(line: str, *, odd: Counter) -> Iterator[Sale]:
        shop, price = line.split()
        if sum([len(shop), int(price) * 2**54]) % 3:  # An int in a list has 64 bits.
            odd.add()
            yield Sale(shop.upper(), int(price) / 7)

    def joined(shop: str, states: list[tuple[float, int]]) -> tuple[float, int]:
        return sum(total for total, _ in states), sum(count for _, count in states)

    def divided(state: tuple[float, int]) -> float:
        return state[0] / state[1]

    @reducer(combinable=True, merge=joined, finish=divided)
    def mean(shop: str, prices: Iterator[float]) -> tuple[float, int]:
        total, count = 0.0, 0
        for price in prices:
            total, count = total + price, count + 1
        return total, count

    @job
    def main(ctx: Context, path: Path) -> Dataset[tuple[str, float]]:
        sales = ctx.read(path, str).map(parse, odd=ctx.counter("odd")).filter(lambda sale: sale.price > 1)
        means = sales.map(lambda sale: (sale.shop, sale.price), tuple[str, float]).reduce(mean)
        ranked = means.sort(key=lambda pair: (-len(pair[0]), pair[1]))
        return ranked.union(ctx.from_local([("odd", ctx.counter("odd").value)], tuple[str, float]))
"""
NOISY = """
    @mapper
    def noisy(line: str) -> tuple[str, int]:
        return line, random.randrange(1)

    @reducer
    def most(key: str, values: list[int]) -> int:
        return max(values) + 1
"""


def functions():
    return {entry.pop("name"): entry for entry in json.loads(Path("stats.json").read_text())["functions"]}


def sales(count):
    return write("in.txt", "".join(f"{'sé'[i % 2]}{i % 41} {i * 37 % 600}\n" for i in range(count)))


@pytest.mark.parametrize("flags", [[], full(["--memory", "512M"]), full(["--balancer", "hash"])])
def test_every_kind_of_function_compiles(flags):
    job = app(JOB), sales(3000), "--stats", "stats.json", *flags
    interpreted = rows(*job, "--compile", "never")
    assert functions()["parse"] == {
        "compiled": False,
        "reason": "app.py:16: --compile is never",
        "interpreted_records": 3000,
    }
    assert rows(*job, env={"MAPRED_COMPILE": "always"}) == interpreted
    assert all(entry["compiled"] for entry in functions().values()) and len(functions()) == 7
    assert functions()["parse"]["interpreted_records"] == sum(i * 37 % 600 >= 512 for i in range(3000))


def test_an_error_is_the_interpreters():
    job = app(JOB), write("in.txt", "a 1\n" * 900 + "b x\n"), "--compile"
    said = failure(*job, "always")
    assert "in.txt:901" in said and said == failure(*job, "never")


def test_check_says_what_compiles():
    said = succeeded(mapred("check", app(NOISY), write("in.txt", "a\n"))).stdout
    assert "noisy: not compiled: app.py:14: `random.randrange(1)`: " in said and "most: compiled\n" in said


def test_an_unknown_mode_is_refused():
    assert "auto, always, never" in failure(app(NOISY), "in.txt", "--compile", "yes", status=[2])


def test_a_stage_sees_what_an_earlier_one_has_just_changed():
    job = app("""
    SEEN = dict.fromkeys(range(5000), -1)

    def note(i):
        SEEN[i % 5000] = i
        return i

    @job
    def main(ctx: Context) -> int:
        return ctx.range(900_000).map(note, int).filter(lambda i: SEEN[i % 5000] >= i).count()
    """)
    assert rows(job, "--compile", "always") == [900_000]


def test_a_stage_sees_what_a_batch_mapper_has_just_changed():
    job = app("""
    LAST = dict.fromkeys(range(5000), -1)

    @mapper
    def note(numbers: Batch[int]) -> Batch[int]:
        LAST[0] = int(numbers.array.max())
        return numbers

    @job
    def main(ctx: Context) -> int:
        return ctx.range(900_000).map(note).filter(lambda i: LAST[0] >= i).count()
    """)
    assert rows(job, "--compile", "always") == [900_000]
