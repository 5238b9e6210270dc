"""The plain values in a loop's state, saved and restored."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from mapred.checkpoint.loop_state import pack, unpack
from mapred.errors import BadValue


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


def test_decimals_times_and_uuids_come_back_with_their_scale_and_zone():
    zones = ZoneInfo("Europe/Oslo"), UTC, timezone(timedelta(hours=-3.5))
    instants = [datetime(2024, 10, 27, 2, 30, tzinfo=zone, fold=fold) for zone in zones for fold in (0, 1)]
    state = Decimal("1.50"), Decimal("-1E+50"), time(1, 2, 3, 4), timedelta(-1, 2, 3), UUID(int=7), instants
    assert repr(unpack(pack(state, lambda value: None), None, None)) == repr(state)


def test_a_zone_that_could_not_be_restored_is_refused():
    with pytest.raises(BadValue, match="astimezone"):
        pack(datetime(2024, 1, 1, tzinfo=tzinfo()), lambda value: None)
