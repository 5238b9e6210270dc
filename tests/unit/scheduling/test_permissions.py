"""A verdict on some functions is found once, and used again only where it is sure to hold."""

from mapred.scheduling.permissions import Mobility, Permissions
from mapred.scheduling.work import WorkKind
from mapred.udf.closure import Closure


def verdicts(*steps):
    """For steps of functions that are named by a letter: whether each step may move, and which were examined.

    The function w writes what r reads, and x has no digest.
    """
    examined = []

    def examine(closures, seconds):
        names = "".join(closure.name for closure in closures)
        examined.append(names)
        return [Mobility("stays" if name in "wr" and "w" in names else "", {}) for name in names]

    permissions = Permissions(examine, lambda closure: closure.name.strip("x") or None, ranks_per_core=1)
    found = []
    for names in steps:
        kind = WorkKind(names, None, [Closure(name, None) for name in names])
        permissions.add(kind)
        found.append(permissions.allows_any_order(kind, seconds=10))
        permissions.clear()
    return found, examined


def test_later_rounds_with_some_of_the_same_functions_are_not_examined():
    assert verdicts("ab", "b", "ab", "ba") == ([True] * 4, ["ab"])


def test_functions_that_have_not_been_together_are_examined():
    assert verdicts("a", "r", "ar", "rw") == ([True, True, True, False], ["a", "r", "ar", "rw"])


def test_an_obstacle_goes_with_the_function_that_caused_it():
    assert verdicts("rw", "r") == ([False, True], ["rw", "r"])


def test_a_function_without_a_digest_is_examined_each_time():
    assert verdicts("ax", "ax") == ([True, True], ["ax", "ax"])
