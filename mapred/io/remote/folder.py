"""Writing to an object store, which can neither rename nor lock.

Parts are staged under a hidden prefix, as on a file system. A commit first copies what it will remove to there, and
logs how to undo itself. It then copies the parts into place while a mark keeps readers out. Removing the mark makes it
final.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from mapred.errors import JobError
from mapred.io.atomic import writing
from mapred.io.marks import STAGING, SUCCESS, UNFINISHED, Listing
from mapred.io.output.folder import Change, OutputFolder, Rename
from mapred.io.remote import requests
from mapred.io.remote.listing import Tree
from mapred.io.remote.requests import NoSuchObject
from mapred.storage.scratch import scratch_folder

_CLAIM = "claim"  # It shows that no later job has cleared this staging folder away.
_UNDO_LOG = "undo"


@contextmanager
def uploading(url: str, scratch: Path | None) -> Iterator[BinaryIO]:
    """Give a scratch file, whose content takes the place of an object if the block succeeds."""
    with writing(url), tempfile.TemporaryFile(dir=scratch_folder(scratch)) as file:
        yield file
        requests.upload(url, file)


class RemoteFolder(OutputFolder):
    """A folder of parts in an object store, in which a commit copies and removes objects under an undo log."""

    def __init__(self, url: str, scratch: Path | None) -> None:
        self._url = url.rstrip("/")
        self._scratch = scratch
        self._paths: set[str] = set()
        """The relative paths of the folder's objects, at the latest listing."""

    def _at(self, path: str) -> str:
        """Give the URL of a path in the folder."""
        return f"{self._url}/{path}"

    def _listed(self) -> Tree:
        """List the folder anew, and remember its paths for `holds`."""
        tree = Tree.at(self._url)
        self._paths = set(tree.paths())
        return tree

    def listings(self) -> dict[str, Listing]:
        tree = self._listed()
        tree.require_no_table_log()
        return dict(tree.listings())

    def holds(self, path: str) -> bool:
        return path in self._paths

    def can_be_checked(self) -> bool:
        return UNFINISHED not in self._listed().objects

    def exclusive(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def staging(self) -> Iterator[str]:
        """Claim a new staging folder for a block, and give its name.

        With no locks, a killed job looks like one that runs. So the latest to start clears all others' folders away.
        """
        name = STAGING + os.urandom(6).hex()
        requests.put(self._at(f"{name}/{_CLAIM}"))
        try:
            for other in self._listed().folders:
                if other.startswith(STAGING) and other != name:
                    self._clear(other)
            yield name
        finally:
            with suppress(JobError):  # The next write clears what is left.
                self._listed()
                self._clear(name)

    def _clear(self, staging: str) -> None:
        """Undo a staging folder's commit, unless that was final, and remove the folder. It can be repeated."""
        log = f"{staging}/{_UNDO_LOG}"
        requests.remove(self._at(f"{staging}/{_CLAIM}"))
        if self.holds(log) and self.holds(UNFINISHED):
            undo = json.loads(requests.get(self._at(log)))
            self._remove(undo["added"])
            self._copy(Rename(*each) for each in undo["restored"])
            requests.remove(self._at(UNFINISHED))
            self._paths.remove(UNFINISHED)
        requests.remove(self._at(log))
        self._remove(path for path in self._paths if path.startswith(f"{staging}/"))

    def create(self, path: str, final_path: str) -> AbstractContextManager[BinaryIO]:
        return uploading(self._at(path), self._scratch)

    def commit(self, staging: str, change: Change) -> None:
        backups = [Rename(path, f"{staging}/old-{index}") for index, path in enumerate(change.removed)]
        added = [*(part.target for part in change.parts), *change.marks, SUCCESS]

        # Prepare to undo the change.
        self._require_claim(staging)
        self._copy(backups)
        undo = {"added": added, "restored": [(backup, path) for path, backup in backups]}
        requests.put(self._at(f"{staging}/{_UNDO_LOG}"), json.dumps(undo).encode())

        # Make the change, while the mark keeps readers out.
        requests.put(self._at(UNFINISHED))
        self._require_claim(staging)
        requests.remove(self._at(SUCCESS))
        self._remove(set(change.removed) - set(added))
        self._copy(change.parts)
        requests.concurrently(requests.put, map(self._at, change.marks))

        # Make it final.
        self._require_claim(staging)
        requests.put(self._at(SUCCESS))
        requests.remove(self._at(UNFINISHED))

    def _require_claim(self, staging: str) -> None:
        """Raise JobError if a later job has cleared this staging folder away."""
        try:
            requests.status(self._at(f"{staging}/{_CLAIM}"))
        except NoSuchObject:
            remedy = "on an object store, let only one job at a time write into a folder"
            raise JobError(f"cannot write {self._url}/: another job has begun to; {remedy}", where=self._url) from None

    def _copy(self, copies: Iterable[Rename]) -> None:
        requests.concurrently(lambda each: requests.copy(self._at(each.source), self._at(each.target)), copies)

    def _remove(self, paths: Iterable[str]) -> None:
        requests.concurrently(requests.remove, map(self._at, paths))
