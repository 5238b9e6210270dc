"""The promised peak, with long keys and with values whose objects are far larger than their bytes."""

import pytest
from harness import app, failure, full, python, rows, succeeded, write

BUDGET = 32
JOB = """
    @mapper
    def emit(i: int) -> tuple[str, {datatype}]:
        return {key}, {value}

    @reducer({options})
    def fold(key: str, values: {form}[{datatype}]) -> {gives}:
        return {result}

    @job
    def main(ctx: Context) -> Dataset[tuple[int, int]]:
        data = ctx.range({count}).map(emit)
        answer = {action}
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        return ctx.from_local([(answer, peak)], tuple[int, int])
"""
DEFAULTS = {"options": "", "form": "list", "gives": "int", "result": "sum(1 for _ in values)"}
DEFAULTS["action"] = "sum(result for _, result in data.reduce(fold).collect())"
LONG_KEYS = {"key": "f'{i:04}' * 125_000", "datatype": "int", "value": "1", "action": "data.reduce(fold).count()"}
SETS = {"key": "'giant'", "datatype": "list[set[int]]", "value": "[{i % 100}] * 20", "count": 40_000}


def job(shape):
    return app(JOB.format(**DEFAULTS | shape)), "--memory", f"{BUDGET}M"


def require_peak(shape, ranks, answer):
    found = rows(*job(shape), ranks=ranks)
    assert found[0]["key"] == answer
    assert max(row["value"] for row in found) <= 1.25 * BUDGET + 120


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ({}, 1),
        full({"options": "combinable=True", "result": "sum(values)"}, 3),
        full({"action": "data.reduce(fold.using(partition=lambda keys, ranks: [0] * len(keys))).count()"}, 7),
        full({"action": "data.join(data).count()"}, 3),
        full({"action": "data.sort().count()"}, 3),
    ],
)
def test_keys_of_500_kb(shape, ranks):
    require_peak({**LONG_KEYS, "count": 300 * ranks, **shape}, ranks, 300 * ranks)


@pytest.mark.parametrize(
    ("shape", "answer"),
    [
        ({"count": 5000}, 5000),
        full({"form": "Iterator"}, 40_000),
        full({"options": "merge=lambda key, counts: sum(counts)"}, 40_000),
        full({"options": "combinable=True", "gives": "list[set[int]]", "result": "values[0]", **LONG_KEYS, **SETS}, 1),
        full({"options": "ordered=True", "count": 10_000}, 10_000),
        full({"action": "data.sort().count()"}, 40_000),
    ],
)
def test_one_giant_key_of_containers(shape, answer):
    require_peak(SETS | shape, 1, answer)


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        ("list[int]", "[1000] * 100"),
        full("list[set[int]]", "[set()] * 20"),
        full("dict[str, int]", "{f'{i} {j}': j for j in range(50)}"),
        full("str", "'a' * 700 + '\\N{SNAKE}'"),
    ],
)
def test_a_key_whose_objects_do_not_fit_is_refused(datatype, value):
    said = failure(*job(SETS | {"datatype": datatype, "value": value}), ranks=1)
    assert "key 'giant'" in said and f"Iterator[{datatype}]" in said


def peak_of(statement, top=""):
    """The peak of one rank, in MB."""
    source = f"""
    {top}
    with Context(memory="{BUDGET}M") as ctx:
        {statement}
    print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024)
    """
    return int(succeeded(python(app(source), ranks=None)).stdout)


@pytest.mark.parametrize(
    "arguments",
    [
        "(bytes(100_000) for _ in range(3000)), bytes",
        full("np.broadcast_to(np.arange(1000.0), (40_000, 1000)), Annotated[NDArray[np.float64], Shape(1000)]"),
    ],
)
def test_from_local_takes_a_batch_at_a_time(arguments):
    assert peak_of(f"ctx.from_local({arguments}).count()") <= 1.25 * BUDGET + 120


@pytest.mark.full
def test_many_small_tables():
    for number in range(30_000):
        write(f"{number}.csv", "a,b\n1,x\n")
    row = "Row = NamedTuple('Row', [('a', int), ('b', str)])"
    assert peak_of("assert ctx.read('*.csv', Row).count() == 30_000", row) <= 1.25 * BUDGET + 120
