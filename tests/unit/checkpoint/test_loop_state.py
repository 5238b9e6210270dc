"""The plain values in a loop's state, saved and restored."""

from dataclasses import dataclass
from datetime import date
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mapred.checkpoint.loop_state import pack, unpack


class Phase(Enum):
    EARLY = 1


class Pair(NamedTuple):
    first: float
    phase: Phase


@dataclass
class Model:
    weights: np.ndarray
    pairs: list[Pair]


def test_plain_state_comes_back_as_it_was():
    model = Model(np.eye(2, dtype=np.float32), [Pair(0.5, Phase.EARLY)])
    state = (None, True, 10**30, "é", b"\0", date(2020, 1, 2), Path("a"), np.int8(3), {(1, 2): {3}}, model)
    assert repr(unpack(pack(state, lambda value: None), None, None)) == repr(state)
