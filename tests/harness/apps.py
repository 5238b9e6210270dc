"""The sources of apps that several test files run."""

PARAMETERS = '''
    from typing import Literal

    class Mode(Enum):
        fast = 1
        slow = 2

    @job
    def main(
        ctx: Context, name: str, inputs: list[Path], *, n: int = 1, memory: str = "mine", keep_all: bool = True,
        mode: Mode = Mode.fast, side: Literal["l", "r"] = "l", since: date | None = None, tags: list[float] = [],
    ) -> str:
        """Show 100% of the arguments.

        Args:
            keep_all: whether to keep
                everything
        """
        return repr([name, list(map(str, inputs)), n, memory, keep_all, mode.name, side, str(since), tags])
'''
COUNTING = """
    @mapper
    def words(line: str) -> Iterator[tuple[str, int]]:
        time.sleep(float(os.environ.get("PAUSE", 0)))
        yield from ((word, 1) for word in line.split())

    @reducer(combinable=True)
    def total(word: str, counts: list[int]) -> int:
        return sum(counts)
"""
