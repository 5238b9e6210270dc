"""What the compiler costs a process: nothing for a tiny job, and no more memory than is promised."""

import pytest
from harness import app, full, python, succeeded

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


@pytest.mark.parametrize(("count", "budget", "loaded"), [(100, 64, False), full(6_000_000, 32, True)])
def test_llvm_is_loaded_only_if_that_pays_and_within_the_peak(count, budget, loaded):
    done = python(app(SCRIPT.format(count=count, budget=budget)), ranks=None, env={"MAPRED_COMPILE": "auto"})
    assert succeeded(done).stdout == f"{loaded} True\n"
