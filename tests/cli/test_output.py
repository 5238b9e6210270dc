"""Standard output when its reader leaves."""

from harness import app, finish, start

SQUARES = """
    @mapper
    def square(number: int, *, fail_at: int) -> tuple[int, float]:
        assert number != fail_at
        return number, number**2 / 4

    @job
    def main(ctx: Context, *, count: int = 1000, fail_at: int = -1) -> Dataset[tuple[int, float]]:
        return ctx.range(count).map(square, fail_at=fail_at)
"""


def test_a_closed_pipe_ends_quietly():
    process = start("-m", "mapred", "run", app(SQUARES), "--count", 300_000, "--quiet", ranks=None)
    first = process.stdout.readline()
    process.stdout.close()
    done = finish(process)
    assert (first, done.returncode, done.stderr) == ("0\t0.0\n", 0, "")
