"""Each kernel against plain Python, on seeded random input."""

import random
import sys

import numpy as np
import pytest
import xxhash

from mapred import Batch
from mapred.columns.column import Blobs, Fixed
from mapred.columns.group_ids import KeyTable, by_code
from mapred.kernels import aggregate as fold
from mapred.kernels import bin_packing as packing
from mapred.kernels import strings as spans
from mapred.kernels import text
from mapred.types.order import argsorted
from mapred.types.strings import BINARY

SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
LETTERS = [*"aBz\0é€İßΣ😀\u200b\u2010\u3001\xa1", "word", "Long" * 20]


def random_text(chance):
    return "".join(chance.choices(chance.choice([SPACES + LETTERS * 3, [" ", "a", "B"]]), k=chance.randrange(150)))


@pytest.mark.parametrize("seed", range(20))
def test_split_and_lower_are_those_of_str(seed):
    chance = random.Random(seed)
    lines = [random_text(chance) for _ in range(40)]
    batch = Batch.of(str, lines)
    assert list(batch.split()) == [word for line in lines for word in line.split()]
    assert list(batch.lower()) == [line.lower() for line in lines]
    assert list(batch[::-3].lower().split()) == [word for line in lines[::-3] for word in line.lower().split()]


@pytest.mark.parametrize("seed", range(20))
def test_lines_end_as_in_bytes_splitlines(seed):
    chance = random.Random(seed)
    data = b"".join(chance.choices([b"\n", b"\r\n", b"\r", b"a", b"\xe9", b"b" * 70], k=chance.randrange(200)))
    assert [data[start:stop] for start, stop in text.lines(np.frombuffer(data, np.uint8))] == data.splitlines()


@pytest.mark.parametrize("seed", range(5))
def test_a_table_numbers_keys_as_a_dict_does(seed):
    chance, oracle, table = random.Random(seed), {}, KeyTable(BINARY.empty())
    stems = [b"", b"\0", b"12345678", b"x" * 15, b"x" * 40]
    for _ in range(10):
        keys = [
            chance.choice(stems) + chance.randbytes(chance.randrange(3)) + chance.choice(stems) for _ in range(3000)
        ]
        column = BINARY.encode(keys)
        assert table.codes(column, adding=False).tolist() == [oracle.get(key, -1) for key in keys]
        assert table.codes(column).tolist() == [oracle.setdefault(key, len(oracle)) for key in keys]
    assert BINARY.decode(table.keys) == list(oracle)


def test_a_table_of_words():
    words, oracle = np.random.default_rng(0).integers(0, 9000, 50_000).astype(np.uint64) << np.uint64(40), {}
    table = KeyTable(Fixed(words))
    assert table.codes(Fixed(words)).tolist() == [oracle.setdefault(word, len(oracle)) for word in words.tolist()]
    assert table.keys.array.tolist() == list(oracle)


def test_strings_hash_as_xxh3_and_sort_as_bytes():
    chance = random.Random(0)
    keys = [bytes(chance.choices(b"\0a\xff", k=chance.choice([0, 1, 3, 8, 9, 12, 300]))) for _ in range(2000)]
    column = BINARY.encode(keys)
    assert spans.hash_spans(column.data, column.spans).tolist() == list(map(xxhash.xxh3_64_intdigest, keys))
    place = {key: i for i, key in enumerate(sorted(set(keys)))}
    assert spans.places(column.data, column.spans).tolist() == [place[key] for key in keys]


def test_joined_fields_come_apart_again():
    fields = [[b"", b"a" * 200, b"ab", b"c" * 70_000], [b"x", b"", b"\x80", b"d"]]
    data, joined = spans.join([(column.data, column.spans) for column in map(BINARY.encode, fields)])
    assert [BINARY.decode(Blobs(data, field)) for field in spans.unjoin(data, joined, 2)] == fields


def test_ordering_by_code_is_stable():
    codes = np.random.default_rng(0).integers(0, 50, 5000, np.int32)
    order, sizes = by_code(codes, 60)
    assert order.tolist() == sorted(range(5000), key=codes.__getitem__)
    assert sizes.tolist() == [codes.tolist().count(code) for code in range(60)]
    assert fold.ranges(np.array([5, 0, 9]), np.array([2, 0, 3])).tolist() == [5, 6, 9, 10, 11]


@pytest.mark.parametrize("spread", [1, 2**40, 2**62])
def test_argsorted_is_stable_whatever_bits_it_drops(spread):
    chance = np.random.default_rng(0)
    numbers = chance.integers(-2, 2, 3000) * spread + chance.integers(0, 9, 3000)
    assert argsorted(numbers).tolist() == sorted(range(3000), key=numbers.__getitem__)


def test_items_go_to_the_least_loaded_rank():
    costs, loads, expected = np.sort(np.random.default_rng(0).random(200))[::-1].copy(), [0.0] * 7, []
    for cost in costs:
        expected.append(rank := loads.index(min(loads)))
        loads[rank] += cost
    owners = packing.least_loaded(costs, np.ones(200, np.int64), 7)
    assert np.sort(np.bincount(owners, costs)) == pytest.approx(sorted(loads))


def test_swaps_mend_what_largest_first_leaves():
    costs = np.array([3.0, 3, 2, 2, 2])
    owners = packing.least_loaded(costs, np.ones(5, np.int64), 2)
    loads = np.bincount(owners, costs)
    assert loads.max() == 7
    packing.swap(costs, owners, loads, 6.0)
    assert loads.tolist() == np.bincount(owners, costs).tolist() == [6, 6]
