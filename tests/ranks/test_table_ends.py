"""A table's footer and its escaped quotes, when several ranks each read a part."""

from pathlib import Path

import pytest
from harness import on_ranks

from mapred import Context, JobError

Sale = tuple[str, int]


@on_ranks(3)
def test_all_ranks_refuse_totals_and_drop_a_footer():
    rows = [(f'say "{number}",\nor \\', number) for number in range(500)]
    lines = [f'"say \\"{number}\\",\nor \\\\",{number}\n' for number in range(500)]
    with Context() as ctx:
        name = "sales.csv"
        if ctx.rank == 0:
            Path(name).write_text("".join(lines) + f"Total,{sum(range(500))}\n" + "\n" * 2000 + "Source: us\n")
        ctx.range(3).count()  # Every rank waits here for the file.
        assert ctx.read(name, Sale, escape="\\", footer=2).collect() == rows
        with pytest.raises(JobError, match="--footer 2"):
            ctx.read(name, Sale, escape="\\", errors="skip").count()
