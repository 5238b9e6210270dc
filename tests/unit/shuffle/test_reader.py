"""The reduce side of a shuffle, when it spills."""

import random
from collections import defaultdict

import numpy as np
import pytest

from mapred.columns import grouping
from mapred.columns.grouping import Runs
from mapred.shuffle import reader
from mapred.shuffle.reader import LargeKey, ShuffleReader, read_partitions
from mapred.storage.memory import Memory
from mapred.types.strings import BINARY

EMPTY = Runs(BINARY.empty(), np.empty(0, np.int64), BINARY.empty())


def filled(memory, pairs, **options):
    side = ShuffleReader(EMPTY, memory, **options)
    for start in range(0, len(pairs), 100):
        keys, values = map(BINARY.encode, zip(*pairs[start : start + 100], strict=True))
        side.add_runs(Runs(keys, np.ones(len(keys), np.int64), values))
    return side


def by_key(pairs):
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return {key: sorted(values) for key, values in found.items()}


def pairs_of(side):
    for runs in side.pieces() if isinstance(side, LargeKey) else [side.runs()]:
        yield from zip(
            BINARY.decode(runs.keys[np.repeat(np.arange(len(runs)), runs.sizes)]),
            BINARY.decode(runs.values),
            strict=True,
        )


def check(memory, sides, **options):
    found = [{} for _ in sides]
    for partition in read_partitions([filled(memory, pairs, **options) for pairs in sides]):
        here = [by_key(pairs_of(side)) for side in partition]
        assert not any(key in earlier for side in here for key in side for earlier in found)
        if not isinstance(partition[0], LargeKey):
            assert sum(len(value) for side in here for values in side.values() for value in values) <= memory.working
        for earlier, side in zip(found, here, strict=True):
            earlier.update(side)
    assert found == list(map(by_key, sides))


@pytest.mark.parametrize("seed", range(4))
def test_each_key_comes_whole_in_one_partition_that_fits(seed, tmp_path):
    chance = random.Random(seed)

    def side(count):
        # One key is large in every spill, one only in sum, and one only at the end.
        keys = [b"large", b"steady", *(b"%d" % i for i in range(chance.choice([30, 3000])))]
        drawn = chance.choices(keys, [0.3, 0.05, *[0.65 / len(keys)] * (len(keys) - 2)], k=count)
        return [(key, chance.randbytes(chance.randrange(1000))) for key in [*drawn, *[b"7"] * (count // 20)]]

    check(Memory(1 << 20, tmp_path), [side(20_000), side(chance.choice([0, 3000]))])


def test_a_pair_is_written_once(tmp_path):
    memory, pairs = Memory(1 << 20, tmp_path), [(b"%d" % (i % 999), bytes(1000)) for i in range(3000)]
    check(memory, [pairs])
    assert 3_000_000 < memory.spilled < 3_300_000


def test_keys_that_share_a_hash_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(grouping, "hashes_of", lambda keys: np.zeros(len(keys), np.uint64))
    check(Memory(1 << 20, tmp_path), [[(b"%d" % (i % 20), b"%d" % i * 100) for i in range(1000)]])


@pytest.mark.parametrize("count, on_disk", [(4000, False), (40_000, True)])
def test_early_partitions_stay_in_memory_while_there_is_room(count, on_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CACHED_BYTES", 50_000)
    memory, pairs = Memory(8 << 20, tmp_path), [(b"%d" % (i * i % 30_011), b"%d" % i * 20) for i in range(count)]
    assert filled(Memory(8 << 20, tmp_path), pairs, flush_early=True).spilled
    check(memory, [pairs, pairs[:50]], flush_early=True)
    assert (memory.spilled > 0) == on_disk


def test_spills_of_single_values_and_of_lists_are_read_together(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CACHED_BYTES", 50_000)
    distinct = [(b"%d" % i, b"%d" % i * 400) for i in range(3000)]
    repeating = [(b"%d" % (i % 70), b"%d" % i) for i in range(9000)]
    check(Memory(1 << 20, tmp_path), [distinct + repeating + distinct], flush_early=True)
