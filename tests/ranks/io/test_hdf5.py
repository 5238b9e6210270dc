"""Ranks share out the slabs of HDF5 files."""

import h5py
import numpy as np
from harness import app, rows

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
