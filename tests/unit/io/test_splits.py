"""One rank's part in cutting the input of very many."""

import numpy as np
import pytest
from harness.formats import Alone

from mapred.io.options import ReadOptions
from mapred.io.reader import Reading
from mapred.io.splits import Splits
from mapred.io.text.lines import LineReader
from mapred.types.strings import TEXT


@pytest.mark.parametrize("files", [1, 1000, 16_384])
def test_a_rank_looks_only_at_its_own_share(files):
    comm, opened, sizes = Alone(), [], np.full(files, (16_384 << 28) // files)
    comm.rank, comm.size = 9_999, 16_384

    def reader(index, size):
        opened.append(index)
        return LineReader(f"{index}.txt", size, "text", Reading(TEXT, ReadOptions(), None, None, ()))

    splits = Splits(comm, sizes, reader, most_readers=16, count=64 * 16_384)
    own = [item for split in range(9_999 * 64, 10_000 * 64) for _, item in splits[split]]
    assert len(opened) <= 2
    assert sum(item.size for item in own) == pytest.approx(1 << 28, abs=1)
