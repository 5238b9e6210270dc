"""Finding the files that the user's files, folders and globs stand for."""

import glob
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from mapred.io.hive import is_side_file, require_no_table_log, with_tables
from mapred.io.links import leads_inside
from mapred.io.marks import UNFINISHED, entries_of, unfinished
from mapred.io.reader import input_error
from mapred.io.urls import is_url

_NO_PIPES = "every rank opens the input itself, so it cannot be standard input, a pipe or a device; save it to a file"


def find_files(paths: Sequence[str | Path], output_folders: Collection[str] = ()) -> list[str]:
    """The files that these files, folders and globs stand for, in order. It does not communicate.

    A folder of parts stands for its parts alone, unless its real path is in `output_folders`: there, the parts are
    the output of an earlier run, and the input lies beside them.
    """
    files: list[str] = []
    for path in map(str, paths):
        try:
            files += _expand(path, output_folders)
        except OSError as error:
            raise input_error(error.filename or path, f"cannot be read: {error.strerror}") from None
    return files


def _expand(path: str, output_folders: Collection[str]) -> list[str]:
    """Give the files that one URL, file, folder or glob stands for."""
    if is_url(path):
        from mapred.io.remote.listing import find_objects

        return list(find_objects(path, output_folders))
    if path in ("-", "/dev/stdin") or path.startswith(("/dev/fd/", "/proc/self/")):
        raise input_error(path, _NO_PIPES)
    if os.path.lexists(path):
        if os.path.isdir(path):
            _require_readable_tables([path], output_folders)
        return list(_files(path, output_folders))
    if glob.escape(path) == path:
        raise input_error(path or "''", "no such file or folder")
    return _expand_glob(path, output_folders)


def _expand_glob(pattern: str, output_folders: Collection[str]) -> list[str]:
    """Give the files that a glob stands for. A side file, such as _SUCCESS, counts only if the glob spells it out."""
    matches = sorted(_matches(pattern))
    if not matches:
        raise input_error(pattern, "no file matches this pattern")
    spelled_out = set(pattern.split(os.sep))

    def leads_through_side_file(match: str) -> bool:
        return any(map(is_side_file, set(match.split(os.sep)) - spelled_out))

    matches = [match for match in matches if not leads_through_side_file(match)]
    _require_readable_tables(map(os.path.dirname, matches), output_folders)
    # `**` matches a folder and also what is in it.
    return list(dict.fromkeys(file for match in matches for file in _files(match, output_folders)))


def _matches(pattern: str) -> Iterator[str]:
    """What a glob matches. Python's own `**` would follow a link that leads back up until the path is too deep."""
    names = pattern.split(os.sep)
    if "**" not in names:
        yield from glob.glob(pattern)
        return
    position = names.index("**")
    above = "".join(name + os.sep for name in names[:position])
    below = os.sep.join(names[position + 1 :]) or "*"
    tops = glob.glob(above) if above else [""]
    for top in tops:
        for folder in _folders(top, top):
            yield from _matches(os.path.join(glob.escape(folder), below))


def _folders(folder: str, top: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Give a folder and all the visible ones below it, in a walk down from `top`.

    `above` holds the real paths of the folders that led here.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    yield folder
    with os.scandir(folder or ".") as entries:
        names = [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    for name in names:
        inner = os.path.join(folder, name)
        if not leads_inside(inner, top):
            yield from _folders(inner, top, (*above, real))


def _require_readable_tables(folders: Iterable[str], output_folders: Collection[str]) -> None:
    """Refuse folders that belong to a table with a log, or to one whose write did not finish.

    Only the top of a table shows that, and a glob or the name of a partition leads past the top.
    """
    for folder in with_tables(folders):
        require_no_table_log(folder)
        if os.path.exists(os.path.join(folder, UNFINISHED)) and os.path.realpath(folder) not in output_folders:
            raise unfinished(folder)


def _files(path: str, output_folders: Collection[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    """The files in a file or a folder. `above` holds the real paths of the folders that led here, from the top."""
    mode = os.stat(path).st_mode
    if stat.S_ISREG(mode):
        yield path
        return
    if not stat.S_ISDIR(mode):
        raise input_error(path, _NO_PIPES)

    real = os.path.realpath(path)
    if real in above or (above and leads_inside(path, above[0])):
        return
    require_no_table_log(path)
    for name in entries_of(path, os.listdir(path), is_output=real in output_folders):
        yield from _files(os.path.join(path, name), output_folders, (*above, real))
