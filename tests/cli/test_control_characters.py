"""Names and keys cannot steer the terminal that shows them."""

import os
import pty
from pathlib import Path

import pytest
from harness import app, failure, finish, full, mapred, start, succeeded, write

ODD, SPELLED = "a\x1b[31m\x9b\x07", r"a\x1b[31m\x9b\x07"
JOB = f"""
    @mapper
    def keyed(line: str) -> tuple[str, int]:
        return {ODD!r}, int(line)

    def total(key: str, values: list[int]) -> int:
        return sum(values)

    total.__name__ = total.__qualname__ = {ODD!r}
    total = reducer(combinable=True)(total)

    @job
    def main(ctx: Context, text: Path) -> Dataset[tuple[str, int]]:
        ctx.counter({ODD!r} + "\\nforged").add()
        return ctx.read(text, str).map(keyed).reduce(total)
"""


def is_safe(text):
    return SPELLED in text and "\nforged" not in text and text.replace("\n", "").replace("\t", "").isprintable()


def test_an_error_spells_out_a_file_name():
    assert is_safe(failure(app(JOB), write(f"{ODD}\nforged.txt", "x\n"), ranks=None))


@pytest.mark.parametrize("command", ["run", "explain", "check"])
def test_commands_spell_out_counters_keys_and_functions(command):
    output = ["-o", "out.tsv"] if command == "run" else []
    done = succeeded(mapred(command, app(JOB), write("in.txt", "1\n2\n"), *output, ranks=None))
    assert is_safe(done.stdout + done.stderr)
    assert not output or ODD in Path("out.tsv").read_text("utf-8")


@pytest.mark.parametrize("flags", [(), full(("-n", 3))])
def test_rows_are_spelled_out_on_a_terminal_and_exact_in_a_pipe(flags):
    job = ["-m", "mapred", "run", app(JOB), write("in.txt", "1\n2\n"), *flags]
    screen, terminal = pty.openpty()
    shown, piped = start(*job, ranks=None, stdout=terminal), start(*job, ranks=None)
    succeeded(finish(shown))
    assert os.read(screen, 1 << 16).decode().split() == [SPELLED, "3"]
    assert succeeded(finish(piped)).stdout == f"{ODD}\t3\n"
