"""Files that look like edge lists, but would lose edges if they were read as such."""

import gzip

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
def test_an_adjacency_list_gets_one_warning(name, usual, odd, before, caplog):
    write(name, f"{usual}\n" * before + f"{odd}\n" * 40)
    assert read(name, Edge, split=200) == [(1, 2)] * before + [(5, 6)] * 40
    assert caplog.text.count("adjacency list") == 1
    assert before == 1 or f"{name}:{before + 1}: " in caplog.text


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
