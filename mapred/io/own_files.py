"""What a job writes, which must not come back as its input when it runs again.

Only rank 0 looks at the file system for this, so only its instance is used.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from mapred.errors import UsageError
from mapred.io.filesystem import real_path
from mapred.io.links import without_aliases
from mapred.io.paths import find_files
from mapred.io.targets import folders_of_part
from mapred.metrics.log import log


class OwnFiles:
    """The files and folders that a job writes. It keeps those out of the job's input."""

    def __init__(self) -> None:
        self.written: set[str] = set()
        """The real paths of the files and folders that the job has written so far. It may read those on purpose."""
        self.is_checkpoint: Callable[[str], bool] = lambda path: False
        """Whether a real path is a file of the job's checkpoint."""
        self._targets: set[str] = set()
        """The real paths of the files and folders that the job will end by writing."""
        self._swept_up: dict[str, tuple[str, str]] = {}
        """For each real path read only as one of many in a folder or a glob: its name, and the folder or glob."""

    def will_write(self, path: str) -> None:
        """Note that the job ends by writing this file, or this folder of parts."""
        self._targets.add(real_path(path))

    def is_written(self, path: str) -> bool:
        return self.written_as(path) is not None

    def written_as(self, path: str) -> str | None:
        """The real path of this file or folder, or of the folder of parts that it is in, if the job wrote that."""
        if not self.written:
            return None
        real = real_path(path)
        return next((output for output in (real, *folders_of_part(real)) if output in self.written), None)

    @contextmanager
    def as_written(self, paths: Iterable[str]) -> Iterator[None]:
        """Count these paths as written too, for the length of a block."""
        added = set(map(real_path, paths)) - self.written
        self.written |= added
        try:
            yield
        finally:
            self.written -= added

    def is_own(self, path: str) -> bool:
        """Whether the job writes this file, as far as is known."""
        real = real_path(path)
        return self.is_checkpoint(real) or _is_among(real, self._targets) or _is_among(real, self.written)

    def inputs(self, names: Sequence[str]) -> list[str]:
        """The files that these files, folders and globs stand for, without what an earlier run left among them."""
        files: list[str] = []
        for name in names:
            if os.path.isfile(name):
                if len(names) > 1 and self._is_left_over(real_path(name)):
                    raise UsageError(
                        f"{name} is among the input files, and this job would replace it; if a shell's glob brought in "
                        "an earlier run's output, remove that or quote the glob, and otherwise write to another name"
                    )
                files += find_files([name])
            else:
                files += self._expanded(name)
        return without_aliases(files)

    def _expanded(self, name: str) -> list[str]:
        """Give the files that a folder or a glob stands for, without the checkpoint and an earlier run's output."""
        found = _real_paths(find_files([name], output_folders=self._targets))
        found = {file: real for file, real in found.items() if not self.is_checkpoint(real)}
        kept = {file: real for file, real in found.items() if not self._is_left_over(real)}
        if not kept:  # Nothing but the output is named, so the job updates it in place.
            return [file for file in find_files([name]) if file in found]
        if len(kept) < len(found):
            log.warning("%s is not read, because this job writes it", min(found.keys() - kept.keys()))

        # As above, a job may replace the one file, or the one folder of parts, that a name stands for.
        outputs = {file: _output_of(real) for file, real in kept.items()}
        if len(set(outputs.values())) > 1:
            for file, output in outputs.items():
                if output not in self.written:
                    self._swept_up[output] = (file, name)
        return list(kept)

    def _is_left_over(self, real: str) -> bool:
        """Tell whether a real path is output that this job has yet to write, and so is from an earlier run."""
        return _is_among(real, self._targets) and not _is_among(real, self.written)

    def require_unread(self, path: str) -> None:
        """Refuse to replace what was taken for input only because it lay among the input."""
        found = self._swept_up.get(real_path(path))
        if found:
            file, name = found
            raise UsageError(
                f"cannot write {path}: this job has read {file} as part of {name}, so the output of an earlier "
                "run would count as input; remove it, write elsewhere, or name the input files one by one"
            )


def _real_paths(files: Sequence[str]) -> dict[str, str]:
    """Map each file to its real path. Each folder is resolved once, as there may be very many files in it."""
    folders = {folder: real_path(folder) for folder in set(map(os.path.dirname, files))}
    real_paths = {}
    for file in files:
        if os.path.islink(file):
            real_paths[file] = real_path(file)
        else:
            real_paths[file] = os.path.join(folders[os.path.dirname(file)], os.path.basename(file))
    return real_paths


def _output_of(real: str) -> str:
    """What one call of `write` would have made: this file, or the folder that it is a part of."""
    folders = folders_of_part(real)
    return folders[-1] if folders else real


def _is_among(real: str, outputs: set[str]) -> bool:
    """Tell whether a real path is one of these outputs, or a part in one of them."""
    return real in outputs or not outputs.isdisjoint(folders_of_part(real))
