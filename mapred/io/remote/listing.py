"""Finding the objects behind a URL, by the rules for folders and globs. One listing serves for all below it."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from mapred.errors import JobError
from mapred.io.hive import is_partition, is_side_file, require_no_log_among
from mapred.io.marks import UNFINISHED, Listing, entries_of, unfinished
from mapred.io.reader import input_error
from mapred.io.remote import requests
from mapred.io.remote.objects import RemoteObject
from mapred.io.remote.requests import NoSuchObject, ObjectStatus
from mapred.io.urls import is_pattern, is_web

_HADOOP_FOLDER = "_$folder$"  # Hadoop marks a folder by an object whose name ends in this.


class Tree:
    """The objects below a URL, as folders."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.objects: dict[str, ObjectStatus] = {}
        self.folders: dict[str, Tree] = {}

    @staticmethod
    def at(url: str) -> "Tree":
        """List all objects below a URL."""
        top = Tree(url.rstrip("/"))
        for path, status in requests.find(top.url).items():
            *above, name = path.split("/")
            tree = top
            for folder in above:
                if folder not in tree.folders:
                    tree.folders[folder] = Tree(f"{tree.url}/{folder}")
                tree = tree.folders[folder]
            if not name.endswith(_HADOOP_FOLDER):
                tree.objects[name] = status
        return top

    @property
    def names(self) -> list[str]:
        return sorted({*self.objects, *self.folders})

    def paths(self) -> Iterator[str]:
        """Give the paths of all its objects, from here."""
        yield from self.objects
        for name, folder in self.folders.items():
            yield from (f"{name}/{path}" for path in folder.paths())

    def require_no_table_log(self) -> None:
        metadata = self.folders["metadata"].names if "metadata" in self.folders else []
        require_no_log_among(self.url, self.folders, metadata)

    def listings(self, inside: str = "") -> Iterator[tuple[str, Listing]]:
        """Give the listings of this folder and of all its partitions, by relative path, as `marks.listings` does."""
        listing = Listing.of(self.url, self.names)
        partitions = [name for name in listing.others if name in self.folders and is_partition(name)]
        yield inside, listing._replace(others=sorted(set(listing.others) - set(partitions)))
        for name in partitions:
            yield from self.folders[name].listings(posixpath.join(inside, name))

    def files(self, output_folders: Collection[str]) -> Iterator[RemoteObject]:
        """Give the objects that hold the records of this folder, and of those inside it."""
        self.require_no_table_log()
        for name in entries_of(self.url, self.names, is_output=self.url in output_folders):
            yield from self._entry(name, output_folders)

    def _entry(self, name: str, output_folders: Collection[str]) -> Iterator[RemoteObject]:
        """Give the object with this name in the folder or, if the name is a folder's, the objects in that."""
        url = f"{self.url}/{name}"
        if name not in self.objects and name not in self.folders:
            raise input_error(url, "is missing from the parts that mapred wrote; write the folder again")
        # Some programs put an empty object in the place of a folder.
        if name in self.objects and (self.objects[name].size or name not in self.folders):
            yield RemoteObject(url, self.objects[name])
        if name in self.folders:
            yield from self.folders[name].files(output_folders)

    def matching(self, patterns: Sequence[str], output_folders: Collection[str]) -> Iterator[RemoteObject]:
        """Give the files that a glob stands for, which has one of these patterns for each level."""
        first, *rest = patterns
        if first == "**":
            yield from self.matching(rest or ["*"], output_folders)

        names = [name for name in self.names if _matches(name, first)]
        if names:
            self.require_whole(output_folders)
        for name in names:
            if first == "**":
                if name in self.folders:
                    yield from self.folders[name].matching(patterns, output_folders)
            elif not rest:
                yield from self._entry(name, output_folders)
            elif name in self.folders:
                yield from self.folders[name].matching(rest, output_folders)

    def require_whole(self, output_folders: Collection[str]) -> None:
        """Refuse a table that has a log, and one whose write did not finish, unless this job writes it."""
        self.require_no_table_log()
        if UNFINISHED in self.objects and self.url not in output_folders:
            raise unfinished(self.url)


def find_objects(url: str, output_folders: Collection[str]) -> list[RemoteObject]:
    """Give the objects that a URL stands for, be it that of an object, a folder or a glob."""
    if is_web(url):
        return _on_the_web(url)

    if is_pattern(url) and not _exists(url):
        folder, patterns = _split_at_pattern(url)
        _require_whole_table(folder, output_folders)
        found = list(dict.fromkeys(Tree.at(folder).matching(patterns, output_folders)))
        if not found:
            raise input_error(url, "no object matches this pattern")
        return sorted(found)

    status = None if url.endswith("/") else requests.status(url)
    if status is not None:
        return [RemoteObject(url, status)]

    tree = Tree.at(url)
    if not tree.names:
        raise NoSuchObject(f"{url}: no such object or folder; check its name", where=url)
    _require_whole_table(tree.url, output_folders)
    return list(tree.files(output_folders))


def _on_the_web(url: str) -> list[RemoteObject]:
    """Give the file at a web URL or, for a glob, the matching files that the server's index pages link to."""
    if is_pattern(url):
        folder, patterns = _split_at_pattern(url)
        paths = sorted(requests.linked_from_index(f"{folder}/", "/".join(patterns)))
        if not paths:
            raise input_error(url, "no link on the server's index page matches this pattern; name the files one by one")
        return requests.concurrently(RemoteObject.at, [f"{folder}/{path}" for path in paths])
    if url.endswith("/"):
        raise input_error(url, f"a web server has no folders to read; name its files, or a glob like {url}*.csv")
    return [RemoteObject.at(url)]


def _matches(name: str, pattern: str) -> bool:
    """Tell whether a name matches one level of a glob. Wildcards pass over side files and hidden names."""
    is_passed_over = is_side_file(name) or (name.startswith(".") and not pattern.startswith("."))
    return name == pattern or (fnmatchcase(name, pattern) and not is_passed_over)


def _split_at_pattern(url: str) -> tuple[str, list[str]]:
    """Give the folder in which a glob starts, and its patterns from there."""
    scheme, _, rest = url.partition("://")
    host, *names = rest.rstrip("/").split("/")
    literal = list(takewhile(lambda name: not any(magic in name for magic in "*?["), names))
    return "/".join([f"{scheme}://{host}", *literal]), names[len(literal) :]


def _exists(url: str) -> bool:
    try:
        requests.status(url)
    except JobError:  # A key may be allowed to read what is there, and not to learn that something is not.
        return False
    return True


def _require_whole_table(folder: str, output_folders: Collection[str]) -> None:
    """Refuse a partition or a `data` folder of a table that has a log, or whose write did not finish.

    Only the top of a table shows that, so the folders above this one are listed.
    """
    while folder.count("/") > 2:  # With only the two slashes of its scheme, it is the bucket.
        folder, name = folder.rsplit("/", 1)
        if not (is_partition(name) or name == "data"):
            return
        top = Tree(folder)
        top.objects, inside = requests.entries(folder)
        top.folders = {each: Tree(f"{folder}/{each}") for each in inside}
        if "metadata" in inside:
            top.folders["metadata"] = Tree.at(f"{folder}/metadata")
        top.require_whole(output_folders)
