"""The promised peak in joins whose sides, or one key of them, are several times the budget."""

import pytest
from harness import app, rows

BUDGET, COUNT = 16, 400_000
JOB = """
    @mapper
    def wide(numbers: Batch[int], *, keys: int) -> Iterator[Batch[tuple[int, bytes]]]:
        for some in np.array_split(numbers.array, len(numbers) // 1000 + 1):
            yield pairs(Batch.of(int, some % keys), bytes(500))

    @job
    def main(ctx: Context, how: str, left: int, lkeys: int, right: int, rkeys: int) -> Dataset[tuple[int, int]]:
        joined = ctx.range(left).map(wide, keys=lkeys).join(ctx.range(right).map(wide, keys=rkeys), how=how)
        count = joined.count()
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        return ctx.from_local([(count, peak)], tuple[int, int])
"""


@pytest.mark.full
@pytest.mark.parametrize(
    ("how", "left", "right", "expected"),
    [
        ("outer", (COUNT, 1), (4, 2), 2 * COUNT + 2),
        ("outer", (4, 2), (COUNT, 1), 2 * COUNT + 2),
        ("left", (4, 2), (COUNT, 1), 2 * COUNT + 2),
        ("outer", (COUNT, COUNT), (COUNT // 2, COUNT), COUNT),
        ("left", (COUNT, 9000), (7000, 7000), COUNT),
        ("semi", (COUNT, 1), (COUNT, COUNT), COUNT),
        ("anti", (4, 2), (COUNT, 1), 2),
    ],
)
def test_peak(how, left, right, expected):
    found = rows(app(JOB), how, *left, *right, "--memory", f"{BUDGET}M", ranks=2)
    assert found[0]["key"] == expected
    assert max(row["value"] for row in found) <= 1.25 * BUDGET + 120
