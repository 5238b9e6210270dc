"""Frames into a job and out of it."""

import pyarrow as pa
import pytest
from harness import on_ranks

from mapred import Context, JobError


@on_ranks(3)
def test_each_rank_gives_a_frame_and_gets_all_rows_or_its_own():
    with Context() as ctx:
        frame = pa.table({"key": [ctx.rank] * ctx.rank, "value": [["a", None]] * ctx.rank})
        data = ctx.from_local(frame, tuple[int, list[str | None]])
        assert pa.table(data.to_batch()).to_pydict() == {"key": [1, 2, 2], "value": [["a", None]] * 3}
        assert pa.table(data.to_batch(local=True)).to_pylist() == frame.to_pylist()
        with pytest.raises(JobError, match=r"from_local: row 1 of the frame: in column 'x', expected int, got 1\.5"):
            ctx.from_local(pa.table({"x": [0.0, 1.5 if ctx.rank == 2 else 1.0]}), int)
