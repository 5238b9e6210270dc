"""Imports run one way, file by file, and apps use only what is public."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import mapred

ROOT = Path(__file__).resolve().parent.parent
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text("utf-8")
LAYERS = re.findall(r"^\| `(\w+)` \|", ARCHITECTURE.partition("\n## ")[2].partition("\n## ")[0], re.MULTILINE)
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.py", "*.pyi")
    for path in (ROOT / "mapred").rglob(pattern)
}


def imported_names(path):
    """Wherever they are: inside functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{name.name}" for name in node.names)


IMPORTS = {
    module: {name if name in MODULES else name.rpartition(".")[0] for name in imported_names(path)} & MODULES.keys()
    for module, path in MODULES.items()
}


def layer(module):
    """The public names lie between the command line, which may use them, and the API, which defines them."""
    name = module.split(".")[1] if "." in module else None
    return -1 if name == "__main__" else LAYERS.index(name) if name else LAYERS.index("api") - 0.5


def test_the_manual_lists_every_package():
    assert {module.split(".")[1] for module in MODULES if "." in module} == {*LAYERS, "__main__"}


def test_imports_run_down_the_layers():
    upward = [(module, other) for module, used in IMPORTS.items() for other in used if layer(other) < layer(module)]
    assert upward == []


def test_no_files_import_each_other_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == MODULES.keys()


def test_only_its_own_package_reaches_into_a_batch():
    private = re.compile(r"(?<!self)\._(column|datatype)\b")
    inside = [name for name, path in MODULES.items() if private.search(path.read_text("utf-8"))]
    assert {name.split(".")[1] for name in inside} == {"batch"}


def test_apps_use_only_the_public_names():
    for path in (ROOT / "apps").glob("*.py"):
        used = {name.partition(".")[2] for name in imported_names(path) if name.startswith("mapred")}
        assert used <= set(mapred.__all__)
        assert not re.search(r"\._[a-z]|\bAny\b|type: ignore", path.read_text("utf-8")), path


def test_the_public_names_are_those_in_the_reference():
    documented = re.findall(r"^## `@?(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(documented) == sorted(mapred.__all__)
    assert all(getattr(mapred, name).__doc__ for name in documented)


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in MODULES.values()]
    names = Counter(node.name.lstrip("_") for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
