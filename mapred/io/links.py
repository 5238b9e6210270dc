"""Reading a file once, however many links lead to it."""

import os
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from mapred.io.reader import input_error
from mapred.io.urls import is_url


def without_aliases(files: Sequence[str]) -> list[str]:
    """Drop the further names that links give to these files. A path that is given twice is no alias, and stays.

    Of a file's names, the one with the fewest links counts. If none has fewer than the others, they may be meant as
    copies, which tools that store equal files once make of them. That is an error, unless the file is empty.
    """
    first_names: dict[tuple[int, int], str] = {}
    names_of_linked: dict[tuple[int, int], list[str]] = {}
    for file in filterfalse(is_url, files):
        status = os.stat(file)
        inode = status.st_dev, status.st_ino
        first = first_names.setdefault(inode, file)
        # Some file systems make up their inode numbers, so equal ones prove nothing.
        if first != file and (status.st_nlink > 1 or os.path.realpath(first) == os.path.realpath(file)):
            names_of_linked.setdefault(inode, [first]).append(file)

    aliases = {alias for names in names_of_linked.values() for alias in _aliases(names)}
    return [file for file in files if file not in aliases]


def _aliases(names: list[str]) -> list[str]:
    """Give the names of one file that are to be dropped: those with more links in their path than another has."""
    links = {name: _links_in(name) for name in names}
    fewest = min(links.values())
    best, *equals = (name for name in links if links[name] == fewest)
    for other in equals:
        if os.path.abspath(other) != os.path.abspath(best) and os.path.getsize(best):
            remedy = "name only one of them or, to count it twice, read each on its own and join them with union"
            raise input_error(other, f"is the same file as {best}, by way of a link; {remedy}")
    return [name for name in links if links[name] > fewest]


def _links_in(name: str) -> int:
    """Count the symbolic links on a path."""
    path = Path(name).absolute()
    return sum(part.is_symlink() for part in (path, *path.parents))


def leads_inside(link: str, top: str) -> bool:
    """Whether this is a link to a folder that a walk down from `top` comes to without it."""
    if not os.path.islink(link):
        return False
    target = Path(os.path.realpath(link))
    root = os.path.realpath(top)
    if not (target.is_dir() and target.is_relative_to(root)):
        return False
    return not any(name.startswith(".") for name in target.relative_to(root).parts)
