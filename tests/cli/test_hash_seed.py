"""`hash` gives one number for a text on all ranks, or the function that calls it is refused."""

import pytest
from harness import app, mapred, python, succeeded

UNSET = {"PYTHONHASHSEED": ""}
HASHES = """
    @job
    def main(ctx: Context) -> list[int]:
        return ctx.range(9).map(lambda n: hash("text"), int).distinct().collect()
"""


def test_the_command_has_one_seed_in_every_run_unless_the_user_sets_another():
    source = app(HASHES)
    on_three = succeeded(mapred("run", source, env=UNSET)).stdout
    assert on_three == succeeded(mapred("run", source, ranks=None, env=UNSET)).stdout
    chosen = {"PYTHONHASHSEED": "7"}
    expected = python("-c", "print(hash('text'))", ranks=None, env=chosen).stdout
    assert succeeded(mapred("run", source, ranks=None, env=chosen)).stdout == expected != on_three


@pytest.mark.parametrize(("seed", "refused"), [("", 5), ("1", 0)])
def test_a_program_of_ones_own_is_refused_if_its_seeds_differ(seed, refused):
    source = """
    def bucket(text):
        return hash(text) % 4

    @reducer
    def hashed(key: int, texts: list[str]) -> int:
        return bucket(texts[0])

    class Word:
        def __init__(self, text):
            self.text = text

        def __hash__(self):
            return hash(self.text)

    with Context() as ctx:
        texts, refused = ctx.from_local(["a"], str), 0
        texts.filter(lambda text: {Word(text)}).count()
        for call in (
            lambda: texts.map(hash, int),
            lambda: texts.key_by(lambda text: bucket(text), int),
            lambda: texts.key_by(len, int).reduce(hashed),
            lambda: texts.sort(key=bucket),
            lambda: texts.top(1, key=lambda text: text.__hash__()),
        ):
            try:
                call()
            except UsageError as error:
                refused += "PYTHONHASHSEED" in str(error)
        if ctx.rank == 0:
            print(refused)
    """
    assert succeeded(python(app(source), env={"PYTHONHASHSEED": seed})).stdout == f"{refused}\n"


def test_a_restart_with_another_seed_redoes_what_was_hashed():
    source = """
    with Context(checkpoint="saved") as ctx:
        print(ctx.range(1).map(lambda n: hash("text"), int).distinct().collect() == [hash("text")])
    """
    for seed in "12":
        assert succeeded(python(app(source), ranks=None, env={"PYTHONHASHSEED": seed})).stdout == "True\n"
