"""Columns of random types through their operations and their byte form, against lists."""

import random

import numpy as np
import pytest
from harness import full
from harness.random_types import random_kind, spelled

from mapred.columns.column import concat
from mapred.columns.serialize import frame_parts, from_frame, layout_of, pack, unpack
from mapred.types.annotations import datatype_for


@pytest.mark.parametrize("seeds", [range(200), full(range(200, 4000))])
def test_a_column_behaves_as_a_list_and_survives_its_byte_form(seeds):
    for seed in seeds:
        chance = random.Random(seed)
        kind = random_kind(chance)
        datatype, values = datatype_for(kind.annotation), [kind.draw(chance) for _ in range(20)]
        whole = concat([datatype.encode(values[start : start + 2]) for start in range(0, 20, 2)])
        picks = chance.choices(range(20), k=9)
        for column, rows in [
            (whole, values),
            (whole[3:11], values[3:11]),
            (whole[::-2], values[::-2]),
            (whole[:0], []),
            (whole[np.array(picks)], [values[pick] for pick in picks]),
        ]:
            packed, sizes = pack(column, np.diff([0, *sorted(chance.choices(range(len(rows) + 1), k=3)), len(rows)]))
            frame = np.concatenate(frame_parts(column))
            copies = column.compact(), from_frame(frame), unpack(layout_of(column), len(rows), packed, sizes)
            for each in column, concat([column[:0], *column.pieces(40)]), *copies:
                assert spelled(datatype.decode(each)) == spelled(rows), seed
            assert column.nbytes == column.row_bytes().sum() == column.compact().nbytes, seed
