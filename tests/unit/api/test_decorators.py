"""What the decorators refuse, and what they leave as it was."""

import pytest

from mapred import Groups, JobError, Part, mapper, reducer


@pytest.mark.parametrize("t", [object, list, dict, int | str, complex, dict[str, object]], ids=str)
def test_an_unsupported_annotation_is_refused_by_name(t):
    with pytest.raises(JobError, match=r"test_decorators.py:\d+: vague cannot be used"):

        @mapper
        def vague(line: str) -> t: ...


def untyped(key, values: list[int]) -> int: ...
def by_dict(key: dict[str, int], values: list[int]) -> int: ...
def averaged(key: str, values: list[int]) -> float: ...
def summed(key: str, values: list[int]) -> int: ...
def in_parts(key: str, values: Part[int]) -> int: ...
def one_for_all(groups: Groups[str, int]) -> int: ...


@pytest.mark.parametrize(
    ("function", "options", "complaint"),
    [
        (untyped, {}, "needs an annotation on key"),
        (by_dict, {}, "cannot be a key"),
        (averaged, {"combinable": True}, "must give what it takes, int, not float"),
        (summed, {"combinable": True, "ordered": True}, "cannot be ordered"),
        (summed, {"merge": max, "ordered": True}, "cannot be split into subsets"),
        (summed, {"cost": 2}, "needs functions"),
        (in_parts, {"combinable": True}, "take a Part"),
        (one_for_all, {}, "must return a Batch"),
    ],
)
def test_a_reducer_that_cannot_work_is_refused_when_declared(function, options, complaint):
    with pytest.raises(JobError, match=f"{function.__name__} .*{complaint}"):
        reducer(**options)(function)


def test_decorated_functions_stay_callable():
    @mapper
    def doubled(n: int, *, times: int = 2) -> int:
        """Its docstring."""
        return n * times

    assert (doubled(2), doubled(2, times=3), doubled.__doc__) == (4, 6, "Its docstring.")
