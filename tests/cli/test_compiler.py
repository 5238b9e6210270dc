"""What the compiler costs a process: nothing for a tiny job, no more memory than is promised, and never a crash."""

import json
from pathlib import Path

import pytest
from harness import app, full, mapred, python, succeeded, write

SCRIPT = """
    @mapper
    def emit(i: int) -> tuple[str, int]:
        return f"{{i % 1_000_003}}", i

    @reducer
    def spread(key: str, values: list[int]) -> int:
        return max(values) - min(values)

    with Context(memory="{budget}M") as ctx:
        ctx.range({count}).map(emit).reduce(spread).count()
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    print("llvmlite" in sys.modules, peak <= 1.25 * {budget} + 120)
"""


@pytest.mark.parametrize(
    ("count", "budget", "loaded"), [(100, 512, False), full(6_000_000, 32, False), full(12_000_000, 192, True)]
)
def test_llvm_is_loaded_only_if_that_pays_and_within_the_peak(count, budget, loaded):
    done = python(app(SCRIPT.format(count=count, budget=budget)), ranks=None, env={"MAPRED_COMPILE": "auto"})
    assert succeeded(done).stdout == f"{loaded} True\n"


def test_the_interpreter_takes_over_where_memory_may_not_be_executable():
    job = app("""
    import ctypes
    if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, for this process alone.
        os._exit(77)

    @mapper
    def length(line: str) -> tuple[str, int]:
        return line, len(line)
    """)
    done = mapred("run", job, write("in.txt", "abc\n"), "--compile", "always", "--stats", "stats.json", ranks=None)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert succeeded(done).stdout.split() == ["abc", "3"]
    (function,) = json.loads(Path("stats.json").read_text())["functions"]
    assert not function["compiled"] and "does not let a process make machine code" in function["reason"]
