"""Ranks share out the slabs of HDF5 files."""

import h5py
import numpy as np
from harness import app, failure, rows
from harness.hdf5 import snapshot_parts, virtual

JOB = """
    class Particle(NamedTuple):
        id: int
        mass: float

    @job
    def main(ctx: Context, path: Path) -> Dataset[tuple[int, list[int]]]:
        mine = [id for id, mass in ctx.read(path, Particle).collect_local() if mass == id / 2]
        return ctx.from_local([(ctx.rank, mine)], tuple[int, list[int]])
"""


def test_every_rank_reads_whole_chunks_of_a_compressed_file():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("gas/id", data=np.arange(1005), chunks=(10,), compression="gzip")
        file["gas/mass"] = np.arange(1005) / 2
    shares = [row["value"] for row in rows(app(JOB), "in.h5", "--group", "gas", ranks=3)]
    assert [i for share in shares for i in share] == list(range(1005))
    assert all(len(share) > 300 and share[0] % 10 == 0 for share in shares)


def test_a_virtual_file_is_shared_out_and_never_counted_beside_its_parts():
    job = app("""
        @job
        def main(ctx: Context, path: Path) -> Dataset[float]:
            return ctx.read(path, float)
    """)
    virtual("snap.h5", snapshot_parts(5))
    assert rows(job, "snap.h5", ranks=3) == list(range(20))
    assert "count twice" in failure(job, "snap*.h5", ranks=3)
