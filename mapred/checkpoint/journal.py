"""The manifest on disk: a journal of changes that only grows, and a small head that says how much of it counts.

Replacing the head is what commits a change.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from mapred.checkpoint.manifest import FORMAT, Manifest, refusal
from mapred.checkpoint.private_files import open_private, replace_private
from mapred.io.atomic import sync_file, writing

HEAD = "mapred-checkpoint.json"
_SLACK = 1 << 20  # So that a small journal is not rewritten all the time.


def read_head(folder: Path) -> tuple[int, Any] | None:
    """The format and the content of the head, if there is one."""
    if not (folder / HEAD).exists():
        return None
    try:
        found = json.loads((folder / HEAD).read_bytes())
        if found["format"] not in range(1, FORMAT + 1):
            raise refusal(folder, f"{HEAD} is in format {found['format']}, and this mapred reads up to format {FORMAT}")
        if found["checksum"] == _checksum(found["content"]):
            return found["format"], found["content"]
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise refusal(folder, f"{folder / HEAD} is damaged")


def read_journal(folder: Path, head: dict[str, Any]) -> list[str]:
    """The changes that the head's content has committed."""
    path = folder / head["journal"]
    if not path.exists():
        raise refusal(folder, f"{path} is missing")
    data: bytes = path.read_bytes()[: head["length"]]
    if xxh3_128(data).hexdigest() != head["checksum"]:
        raise refusal(folder, f"{path} is damaged")
    return data.decode().splitlines()


class JournalWriter:
    """Writes a manifest's changes to the folder's journal, and commits them by replacing the head."""

    def __init__(self, folder: Path, name: str) -> None:
        """`name` is the name of the folder's journal, or empty if it has none."""
        self._folder = folder
        self.name = name
        self._checksum = xxh3_128()
        self._length = 0
        self._longest = 0
        """The length at which the journal is replaced by a new one, which starts with a snapshot."""

    def commit(self, manifest: Manifest) -> None:
        """Write the manifest's changes. A job starts a journal of its own, and another when that has doubled."""
        earlier = self.name
        if self._length < self._longest:
            self._append(manifest.changes)
        else:
            self.name = f"journal-{os.urandom(6).hex()}.jsonl"
            self._checksum = xxh3_128()
            self._length = 0
            self._append(manifest.snapshot())
            self._longest = 2 * self._length + _SLACK

        content = {
            "facts": manifest.facts,
            "journal": self.name,
            "length": self._length,
            "checksum": self._checksum.hexdigest(),
        }
        head = {"format": FORMAT, "checksum": _checksum(content), "content": content}
        replace_private(self._folder / HEAD, json.dumps(head).encode())

        if earlier not in ("", self.name):
            with suppress(OSError):
                os.unlink(self._folder / earlier)

    def _append(self, changes: list[str]) -> None:
        data = "".join(f"{change}\n" for change in changes).encode()
        with writing(self._folder / self.name), open(self._folder / self.name, "ab", opener=open_private) as file:
            file.truncate(self._length)  # An append that failed may have left some bytes.
            file.write(data)
            sync_file(file)
        self._checksum.update(data)
        self._length += len(data)


def _checksum(content: Any) -> str:
    return xxh3_128(json.dumps(content).encode()).hexdigest()
