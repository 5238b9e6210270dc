"""From what the user typed to the files that it means."""

import glob
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from mapred.io.hive import is_side_file, require_no_table_log, with_tables
from mapred.io.marks import UNFINISHED, Listing, entries_to_read, unfinished
from mapred.io.reader import input_error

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
    if path in ("-", "/dev/stdin") or path.startswith(("/dev/fd/", "/proc/self/")):
        raise input_error(path, _NO_PIPES)
    if os.path.lexists(path):
        _require_readable_tables([path] * os.path.isdir(path), output_folders)
        return list(_files(path, output_folders))
    if glob.escape(path) == path:
        raise input_error(path or "''", "no such file or folder")
    matches = sorted(glob.glob(path, recursive=True))
    if not matches:
        raise input_error(path, "no file matches this pattern")
    named = set(path.split(os.sep))
    matches = [match for match in matches if not any(map(is_side_file, set(match.split(os.sep)) - named))]
    _require_readable_tables(map(os.path.dirname, matches), output_folders)
    # `**` matches a folder and also what is in it.
    return list(dict.fromkeys(file for match in matches for file in _files(match, output_folders)))


def _require_readable_tables(folders: Iterable[str], output_folders: Collection[str]) -> None:
    """A glob or a partition leads past the top of its table, which is where the signs of trouble are."""
    for folder in with_tables(folders):
        require_no_table_log(folder)
        if os.path.exists(os.path.join(folder, UNFINISHED)) and os.path.realpath(folder) not in output_folders:
            raise unfinished(folder)


def _files(path: str, output_folders: Collection[str], above: tuple[tuple[int, int], ...] = ()) -> Iterator[str]:
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        yield path
    elif not stat.S_ISDIR(status.st_mode):
        raise input_error(path, _NO_PIPES)
    elif (identity := (status.st_dev, status.st_ino)) not in above:  # A link may lead back up.
        require_no_table_log(path)
        listing = Listing.of(path, names := os.listdir(path))
        if os.path.realpath(path) in output_folders:
            names = sorted({*listing.others, *set(listing.parts).intersection(names)})
        else:
            names = entries_to_read(path, listing)
        for name in names:
            yield from _files(os.path.join(path, name), output_folders, (*above, identity))
