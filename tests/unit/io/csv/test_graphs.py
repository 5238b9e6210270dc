"""Files that look like edge lists, but would lose edges if they were read as such."""

import gzip
from typing import NamedTuple

import pytest
from harness import write
from harness.formats import read, refusal

Edge = tuple[int, int]
BANNER = "%%MatrixMarket matrix coordinate pattern symmetric\n"


@pytest.mark.parametrize("before", [1, 500])
@pytest.mark.parametrize(
    ("name", "usual", "odd"),
    [
        ("in.txt", "1 2", "5 6 7"),
        ("in.txt", "1 2 3 4", "5 6"),
        ("in.csv", "1,2,3,4", "5,6,7"),
        ("in.csv", "1,2,,", "5,6,7,8"),
        ("in.csv", "1,2,3,", "5,6,"),
        ("in.tsv", "1\t2\t3", "5\t6\t"),
    ],
)
def test_an_adjacency_list_is_refused_wherever_its_rows_differ(name, usual, odd, before):
    write(name, f"{usual}\n" * before + f"{odd}\n" * 2 + f"{usual}\n" * 2)
    said = refusal(name, Edge, split=200)
    assert said.startswith(f"{name}:{before + 1}: ") and "adjacency list" in said and "optional fields" in said
    assert read(name, Edge, split=200, errors="skip") == [(1, 2)] * (before + 2)


def test_the_row_at_fault_is_the_one_that_is_unlike_most():
    assert refusal(write("in.txt", "1 2 3\n4 5\n6 7\n"), Edge).startswith("in.txt:1: '1 2 3' differs in length")
    assert refusal(write("in.csv", "a,1,x\nb,2\nc,3,y\n"), tuple[str, int]).startswith("in.csv:2: 'b,2' differs")


class Weighted(NamedTuple):
    source: int
    target: int
    weight: float = 1.0
    time: int | None = None


@pytest.mark.parametrize("sep", [" ", ",", "\t"])
@pytest.mark.parametrize("before", [0, 1, 500])
def test_rows_may_stop_before_optional_fields_and_defaults(sep, before):
    write("in.txt", ("1 2\n" * before + "3 4 0.5 99\n5 6\n7 8 2\n").replace(" ", sep))
    for split in (50, None):
        found = read("in.txt", Weighted, split=split, header=False)
        assert found == [(1, 2, 1, None)] * before + [(3, 4, 0.5, 99), (5, 6, 1, None), (7, 8, 2, None)]
        found = read("in.txt", tuple[int, int, float | None, int | None], split=split)
        assert found == [(1, 2, None, None)] * before + [(3, 4, 0.5, 99), (5, 6, None, None), (7, 8, 2, None)]


def test_a_bad_cell_among_short_rows_is_located():
    assert refusal(write("in.txt", "1 2\n3 4\n5 6 x\n"), Weighted).startswith("in.txt:3: in column 3, expected float")


def test_a_gap_in_a_column_that_is_not_read_does_not_shorten_its_row():
    assert read(write("in.csv", "1,Lyon,late\n2,Oslo,\n"), tuple[int, str]) == [(1, "Lyon"), (2, "Oslo")]
    assert read(write("in.csv", "1,2,late\n3,4,\n"), Edge) == [(1, 2), (3, 4)]
    assert read(write("in.csv", "from,to,weight\n1,2\n3,4,5\n6,7\n"), Edge) == [(1, 2), (3, 4), (6, 7)]


def test_an_adjacency_list_whose_rows_have_one_length_is_refused(caplog):
    ring = "".join(" ".join(str((vertex + step) % 9) for step in (0, 1, 2, -1, -2)) + "\n" for vertex in range(9))
    assert "adjacency list" in refusal(write("in.txt", ring), Edge)
    assert read(write("in.txt", "1 20 30 40 50\n2 21 31 41 51\n"), Edge) == [(1, 20), (2, 21)]
    assert "rows have 5 cells, and only the first 2" in caplog.text


def test_a_longer_row_between_separators_is_an_error():
    assert "adjacency list" in refusal(write("in.csv", "1,2\n3,4,5\n"), Edge)


@pytest.mark.parametrize(
    ("name", "rows"), [("in.txt", "1 2 7\n1 2 0.5\n"), ("in.csv", "1,2,7\n1,2,0.5,\n"), ("in.csv", "1,2,\n1,2\n")]
)
def test_weights_and_trailing_separators_get_no_warning(name, rows, caplog):
    assert read(write(name, rows * 200), Edge, split=200) == [(1, 2)] * 400
    assert not caplog.text


@pytest.mark.parametrize("entries", [0, 2, 4])
def test_a_matrix_must_have_the_entries_that_it_declares(entries):
    content = BANNER + "4 4 3\n" + "2 1\n% note\n\n" * entries
    for name in write("in.mtx", content), write("in.mtx.gz", gzip.compress(content.encode())):
        assert refusal(name, Edge, split=5, errors="skip").startswith(f"{name}: declares 3 entries, but has {entries};")


def test_a_bad_entry_counts_as_an_entry():
    write("in.mtx", BANNER + "4 4 2\r\n2 1\r\n3 x\r\n\x1a")
    assert read("in.mtx", Edge, split=3, errors="skip") == [(2, 1), (1, 2)]


def test_a_banner_that_would_lose_entries_or_imaginary_parts_is_refused():
    body = "\n2 2 1\n2 1 0.5 1.5\n"
    assert "'symetric'" in refusal(write("in.mtx", "%%MatrixMarket matrix coordinate real symetric" + body), Edge)
    write("in.mtx", "%%MatrixMarket matrix coordinate complex general" + body)
    assert "imaginary" in refusal("in.mtx", tuple[int, int, float])
    assert read("in.mtx", tuple[int, int, float, float]) == [(2, 1, 0.5, 1.5)]
