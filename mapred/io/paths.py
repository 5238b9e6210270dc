"""From what the user typed to the files that it means."""

import glob
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mapred.io.hive import is_side_file, refuse_table_log, require_no_table_log
from mapred.io.manifest import Listing, entries_to_read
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
        if os.path.isdir(path):
            require_no_table_log([path])
        return list(_files(path, output_folders))
    if glob.escape(path) == path:
        raise input_error(path or "''", "no such file or folder")
    matches = sorted(glob.glob(path, recursive=True))
    if not matches:
        raise input_error(path, "no file matches this pattern")
    named = set(path.split(os.sep))
    matches = [match for match in matches if not any(map(is_side_file, set(match.split(os.sep)) - named))]
    require_no_table_log(map(os.path.dirname, matches))
    # `**` matches a folder and also what is in it.
    return list(dict.fromkeys(file for match in matches for file in _files(match, output_folders)))


def _files(path: str, output_folders: Collection[str], above: tuple[tuple[int, int], ...] = ()) -> Iterator[str]:
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        yield path
    elif not stat.S_ISDIR(status.st_mode):
        raise input_error(path, _NO_PIPES)
    elif (identity := (status.st_dev, status.st_ino)) not in above:  # A link may lead back up.
        refuse_table_log(path, names := os.listdir(path))
        listing = Listing.of(path, names)
        if os.path.realpath(path) in output_folders:
            names = sorted({*listing.others, *set(listing.parts).intersection(names)})
        else:
            names = entries_to_read(path, listing)
        for name in names:
            yield from _files(os.path.join(path, name), output_folders, (*above, identity))
