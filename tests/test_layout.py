"""Imports run one way, and apps use only what is public."""

import ast
import re

from harness import ROOT

import mapred

LAYERS = [
    "cli",
    "api",
    "engine",
    "checkpoint",
    "balance",
    "shuffle",
    "report",
    "formats",
    "storage",
    "columns",
    "comm",
    "schema",
    "kernels",
    "errors",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                f"{node.module}.{name.name}" if isinstance(node, ast.ImportFrom) else name.name for name in node.names
            )


def test_imports_run_down_the_layers():
    for path in (ROOT / "mapred").glob("*/*.py"):
        used = {name.split(".")[1] for name in imports(path) if name.startswith("mapred.")}
        public = set(mapred.__all__) if path.parent.name == "cli" else set()
        assert used - public <= set(LAYERS[LAYERS.index(path.parent.name) :]), path


def test_apps_use_only_the_public_names():
    for path in (ROOT / "apps").glob("*.py"):
        assert {name.partition(".")[2] for name in imports(path) if name.startswith("mapred")} <= set(mapred.__all__)
        assert not re.search(r"\._[a-z]|\bAny\b|type: ignore", path.read_text("utf-8")), path


def test_the_public_names_are_those_in_the_reference():
    documented = re.findall(r"^## `@?(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(documented) == sorted(mapred.__all__)
    assert all(getattr(mapred, name).__doc__ for name in documented)
