"""Running and timing whole processes in a temporary folder."""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
JOBS = HERE / "jobs.py"


def options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    absolute = lambda path: Path(path).resolve()  # noqa: E731
    parser.add_argument("--books", type=absolute, help="a folder of UTF-8 texts; by default, Python's standard library")
    parser.add_argument("--plots", type=absolute, help="a folder to draw into")
    return parser


@contextmanager
def workspace() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def python(*words: object) -> list[str]:
    return [sys.executable, *map(str, words)]


def mapred(command: str, *words: object, ranks: int = 2) -> list[str]:
    return python("-m", "mapred", command, *words, "-n", ranks, "--quiet")


def output(command: list[str], **env: str) -> str:
    # Every program starts from bytecode after its first run, as an installed package does.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **env}
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def seconds(command: list[str], **env: str) -> float:
    start = time.perf_counter()
    output(command, **env)
    return time.perf_counter() - start


def in_turn(*commands: list[str], repeats: int = 3) -> list[float]:
    """The median time of each command. They take turns, so that a slow spell of the machine hits all alike."""
    times = [[seconds(command) for command in commands] for _ in range(repeats)]
    return [sorted(column)[repeats // 2] for column in zip(*times, strict=True)]


def peak_megabytes(command: list[str]) -> float:
    """The peak resident memory of the largest process that a command starts."""
    watch = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)"
    return int(output(python("-c", f"{watch}; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)", *command))) / 1024


def steps() -> list[dict]:
    return json.loads(Path("stats.json").read_text())["steps"]


def phases() -> dict[str, float]:
    """The seconds of the slowest rank in each phase, added up over the steps in stats.json."""
    return {phase: sum(max(step["seconds"][phase]) for step in steps()) for phase in steps()[0]["seconds"]}


def texts(books: Path | None) -> list[Path]:
    return sorted(books.iterdir() if books else Path(sysconfig.get_path("stdlib")).glob("*.py"))


def make_text(books: Path | None, megabytes: int = 256) -> str:
    """The texts, repeated. Words are set apart by single spaces, so that all programs find the same ones."""
    lines = (" ".join(line.split()) for path in texts(books) for line in path.read_text("utf-8-sig").split("\n"))
    once = "\n".join([*lines, ""]).encode()
    Path("text.txt").write_bytes(once * max(1, round(megabytes * 2**20 / len(once))))
    return "text.txt"


def make_graph() -> str:
    output(mapred("generate", "rmat", "--scale", 20, "-o", "graph.txt"))
    return "graph.txt"


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(*heads: object) -> None:
    print()
    row(*heads)
    print("|---" * len(heads) + "|")


def save_plot(figure, path: Path) -> None:
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": path.name}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
