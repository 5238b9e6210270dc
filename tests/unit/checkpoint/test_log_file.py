"""Logs of saved work: what a kill leaves of one, and which pieces count."""

import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from mapred.checkpoint.work import log_file
from mapred.checkpoint.work.pieces import KeptPiece, Label, Piece, needed
from mapred.checkpoint.work.saved_calls import CallIndex
from mapred.columns.column import Primitive
from mapred.storage.memory import Memory
from mapred.storage.store import Store


def kept(label, *messages):
    return KeptPiece(label, Store(Memory(1 << 20), [Primitive(np.frombuffer(each, np.uint8)) for each in messages]))


def written(*saves):
    syncer = log_file.Syncer()
    writer = log_file.LogWriter(Path(), "log", log_file.Head(3, 1, {}, ""), syncer)
    writer.add_lineage({"values": {}})
    for pieces in saves:
        writer.append(pieces)
    syncer.wait()
    return writer.path


def messages_in(path):
    contents = log_file.read_contents(path)
    pieces = contents.pieces if contents else []
    return [list(map(bytes, log_file.read_piece(Path(), piece))) for piece in pieces]


def test_a_log_that_is_cut_or_damaged_anywhere_gives_the_whole_pieces_before_that():
    expected = [[b"first", b"second"], [b"third"], [b"fourth", b"fifth"]]
    path = written(*([kept(Label("rows", 0, i, i + 1), *messages)] for i, messages in enumerate(expected)))
    data = path.read_bytes()
    ends = [piece.offset + piece.nbytes for piece in log_file.read_contents(path).pieces]
    for at in range(len(data)):
        for content in data[:at], data[:at] + bytes([data[at] ^ 0x80]) + data[at + 1 :]:
            path.write_bytes(content)
            assert messages_in(path) == expected[: sum(end <= at for end in ends)]


def test_a_log_is_rewritten_without_what_later_pieces_have_replaced():
    states = ([kept(Label("state", 0, 0, stop), bytes(10_000))] for stop in range(1, 20))
    path = written([kept(Label("calls", 0), b"of no split")], *states)
    assert list(Path().iterdir()) == [path] and path.stat().st_size < 25_000
    assert messages_in(path)[0] == [b"of no split"] and log_file.read_contents(path).lineage == [{"values": {}}]


@pytest.mark.parametrize("seed", range(20))
def test_no_split_is_in_two_needed_pieces_and_none_is_lost(seed):
    chance = random.Random(seed)
    labels = []
    for _ in range(30):
        content = chance.choice(["calls", "rows", "state"])
        width = 2 ** chance.randrange(3) if content == "state" else 1  # States lie within each other, or apart.
        first = width * chance.randrange(24 // width)
        labels.append(Label(content, chance.randrange(2), first, first + width))

    def splits(labels):
        return Counter((label.branch, split) for label in labels for split in label.splits)

    found = [piece.label for piece in needed([Piece(label, "log", 0, 0) for label in labels])]
    assert splits(found).keys() == splits(labels).keys()
    assert set(splits(set(found)).values()) == {1}


@pytest.mark.parametrize("seed", range(5))
def test_each_saved_call_is_found_once(seed):
    chance = np.random.default_rng(seed)
    saved, *asked = chance.integers(0, 4, (4, 20, 2), np.uint64)
    index = CallIndex(saved)
    found = np.concatenate(list(map(index.take, asked)))
    wanted = np.concatenate(asked)
    hits = found[found >= 0]
    assert len(set(hits)) == len(hits) and (saved[hits] == wanted[found >= 0]).all()
    assert len(hits) == (Counter(map(tuple, saved)) & Counter(map(tuple, wanted))).total()
