"""Each way to install gives a mapred that works outside the checkout. These need the package index and some minutes."""

import subprocess
import sys
from urllib.parse import quote

import pytest
from harness import ROOT

pytestmark = pytest.mark.packaging


def run(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=900, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


@pytest.mark.parametrize("pattern", ["*.whl", "*.tar.gz", "git"])
def test_it_installs_and_counts_words(built, pattern, tmp_path):
    source = f"git+file://localhost{quote(str(ROOT))}" if pattern == "git" else next(built.glob(pattern)).as_uri()
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/python", "-m", "pip", "install", f"mapred[mpich] @ {source}")
    (tmp_path / "in.txt").write_text("b a b")
    assert run("venv/bin/mapred", "run", "apps.wordcount", "in.txt", "--sort", "-n", 3) == "a\t1\nb\t2\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/mapred/py.typed"))
