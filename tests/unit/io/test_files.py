"""Finding the files of an input."""

import os
from pathlib import Path

from harness import write
from harness.formats import read, refusal


def test_folders_and_globs_give_visible_files_in_order():
    os.makedirs("books/old")
    for name in ("books/b.txt", "books/a.txt", "books/.hidden", "books/old/c.md"):
        write(name, name)
    assert read("books", str) == ["books/a.txt", "books/b.txt", "books/old/c.md"]
    assert read("books/**/*.md", Path) == [Path("books/old/c.md")]
    assert refusal("books/*.csv", str) == "books/*.csv: no file matches this pattern"
    assert refusal("boks", str) == "boks: no such file or folder"
