"""Each way to install gives a mapred that works outside the checkout. The full tests need the package index."""

import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import ROOT


def run(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=900, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


def test_the_source_archive_holds_all_that_a_build_needs():
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", ".", ROOT)
    with tarfile.open(next(Path().glob("*.tar.gz"))) as archive:
        packed = {ROOT / name.partition("/")[2] for name in archive.getnames()}
    sources = [path for package in ("mapred", "apps") for path in (ROOT / package).rglob("*")]
    needed = {path for path in sources if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".h", ".typed")}
    assert not needed - packed


def test_every_kernel_is_built():
    modules = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["ext-modules"]
    assert {module["name"]: module["sources"] for module in modules} == {
        f"mapred.kernels.{path.stem}": [f"mapred/kernels/{path.name}"]
        for path in (ROOT / "mapred/kernels").glob("*.pyx")
    }


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["*.whl", "*.tar.gz", "git"])
def test_it_installs_and_counts_words(built, pattern, tmp_path):
    source = f"git+file://localhost{quote(str(ROOT))}" if pattern == "git" else next(built.glob(pattern)).as_uri()
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/python", "-m", "pip", "install", f"mapred[mpich] @ {source}")
    (tmp_path / "in.txt").write_text("b a b")
    assert run("venv/bin/mapred", "run", "apps.wordcount", "in.txt", "--sort", "-n", 3) == "a\t1\nb\t2\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/mapred/py.typed"))
