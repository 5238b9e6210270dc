"""The manifest on disk."""

import random
from pathlib import Path

import pytest

from mapred.checkpoint import journal
from mapred.checkpoint.journal import JournalWriter, read_head, read_journal
from mapred.checkpoint.manifest import DataFiles, Lineage, Manifest, Point
from mapred.errors import UsageError


def committed(writer, manifest):
    writer.commit(manifest)
    manifest.changes = []
    return Path(writer.name).stat().st_size


def read_back():
    manifest = Manifest({})
    for change in read_journal(Path(), read_head(Path())[1]):
        manifest.apply(change)
    return manifest


def test_any_changes_read_back(in_empty_folder, monkeypatch):
    monkeypatch.setattr(journal, "_SLACK", 500)
    chance, manifest, writer = random.Random(0), Manifest({"a": "b"}), JournalWriter(Path(), "")
    for step in range(60):
        files = DataFiles(f"f{step // 2}", 1, ("x",) * (step // 2 % 2))
        point = Point("p", {"c": step}, [files], lineage=Lineage(files={f"file:{step}": None}))
        if not manifest.points or chance.random() < 0.5:
            manifest.add(len(manifest.points), point)
        else:
            number = chance.choice(list(manifest.points)[-3:])
            chance.choice([manifest.cut, manifest.drop_datasets, lambda n, p=point: manifest.add_round(n, p)])(number)
        committed(writer, manifest)
        assert read_back().points == manifest.points and len(list(Path().glob("journal-*"))) == 1
        assert not manifest.unused & manifest.files.keys()


def test_a_commit_writes_only_what_is_new_and_a_torn_one_does_not_count(in_empty_folder):
    manifest, writer, sizes = Manifest({}), JournalWriter(Path(), ""), []
    for number in range(10, 40):
        manifest.add(number, Point("p"))
        sizes.append(committed(writer, manifest))
    assert sizes == [sizes[0] * n for n in range(1, 31)]
    with open(writer.name, "ab") as file:
        file.write(b'{"cut": 1')
    assert len(read_back().points) == 30
    Path(writer.name).write_bytes(Path(writer.name).read_bytes()[:100])
    with pytest.raises(UsageError, match="is damaged"):
        read_back()
