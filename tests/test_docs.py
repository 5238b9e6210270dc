"""Each page's examples run as written, in order, and its links lead somewhere.

A python block that starts with `# name.py` is saved under that name. An output block is what the one before it prints.
"""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import ROOT, full, on_ranks, python, succeeded, write

from mapred import Context, Dataset
from mapred.cli.options import OPTIONS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|output)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELL = "import os, sys; os.execvp('bash', ['bash', '-ec', sys.argv[1]])"
NOTEBOOK = """
import sys, IPython
shell = IPython.InteractiveShell.instance()
for cell in sys.argv[1:]:
    shell.run_cell(cell).raise_error()
"""


def with_examples(pages):
    """The examples on the page of commands are slow, and `tests/ranks/test_apps.py` runs the same apps."""
    return [
        full(page) if page.name == "commands.md" else page for page in pages if BLOCK.search(page.read_text("utf-8"))
    ]


@pytest.mark.parametrize("page", with_examples(PAGES), ids=lambda page: page.name)
def test_the_examples_run(page):
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = None
    for kind, code in BLOCK.findall(page.read_text("utf-8")):
        if kind == "output":
            assert printed == code
        elif named := re.match(r"# (\w+\.py)\n", code):
            succeeded(python("-c", f"import {write(named[1], code).removesuffix('.py')}", ranks=None))
        else:
            words = [code] if kind == "python" else [SHELL, code]
            printed = succeeded(python("-c", *words, ranks=None, env=env)).stdout


@pytest.mark.full
def test_the_cells_of_the_notebook_run():
    cells = re.findall(r"^```ipython\n(.*?)^```$", (ROOT / "docs/recipes.md").read_text("utf-8"), re.M | re.S)
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "IPYTHONDIR": os.getcwd()}
    assert "  1    500" in succeeded(python("-c", NOTEBOOK, *cells, ranks=None, env=env, timeout=200)).stdout


@on_ranks(1)
def test_each_row_of_the_table_for_pyspark_gives_what_it_says():
    page = (ROOT / "docs/pyspark.md").read_text("utf-8")
    rows = re.findall(r"^\| `.*` \| `(.*)` \| `(.*)` \|$", page, re.MULTILINE)
    assert len(rows) == page.count("\n| `")
    names = {"__name__": "names"}
    exec(BLOCK.search(page)[2], names)
    with Context() as ctx:
        names |= zip(("ctx", "lines", "left", "right"), (ctx, *names["datasets"](ctx)), strict=True)
        for code, expected in rows:
            found = eval(code, names)
            assert (sorted(found.collect()) if isinstance(found, Dataset) else found) == eval(expected), code


def test_the_page_on_commands_names_every_flag():
    named = set(re.findall(r"`(-[\w-]+)", (ROOT / "docs/commands.md").read_text("utf-8")))
    assert {option.short or f"--{option.name}" for option in OPTIONS} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
