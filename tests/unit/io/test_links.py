"""A link never multiplies the input."""

import os

import pytest
from harness import write
from harness.formats import read, refusal


@pytest.fixture(autouse=True)
def years():
    for year in ("2023", "2024"):
        os.makedirs(f"in/{year}")
        write(f"in/{year}/a.txt", year)


@pytest.mark.parametrize("name", ["in", "in/*", "in/*/a.txt", "in/**", "in/**/*.txt", "top", "**/a.txt"])
def test_a_file_counts_once(name):
    links = {"top": "in", "in/0latest": "2024", "in/2024/b.txt": "a.txt", "in/2024/up": "..", "in/2023/up": ".."}
    for link, target in (links | {"in/2023/next": "../2024", "in/2024/last": "../2023"}).items():
        os.symlink(target, link)
    assert read(name, str) == ["2023", "2024"]


def test_a_link_counts_once_among_names_that_a_shell_expanded_but_a_name_that_is_repeated_counts_twice():
    os.symlink("2024", "in/latest")
    assert read(["in/latest", "in/2024"], str) == ["2024"]
    assert read(["in/2024/a.txt", "./in/2024/a.txt"], str) == ["2024", "2024"]


@pytest.mark.parametrize("name", ["in/2024", "in/2024/**/*.txt"])
def test_a_link_to_more_input_is_followed(name):
    os.symlink("../2023", "in/2024/earlier")
    os.mkdir("in/2024/.store")
    write("in/2024/.store/a.txt", "stored")
    os.symlink(".store", "in/2024/stored")
    assert read(name, str) == ["2024", "2023", "stored"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_that_may_be_meant_as_copies_are_refused(link):
    for content in ("", "row"):
        write("blob", content)
        for name in () if content else ("in/b", "in/c"):
            link(os.path.abspath("blob"), name)
        assert content or read("in", str) == ["2023", "2024"]
    assert refusal("in", str).startswith("in/c: is the same file as in/b")
