"""Whether a user's function may run on another rank, and give there what it would have given here."""

from collections.abc import Sequence

from mapred.inspection.effects.calls import Effects
from mapred.inspection.readings import Budget, Readings, TooSlow
from mapred.inspection.values.shared_generators import is_seeded
from mapred.scheduling.permissions import Mobility
from mapred.udf.closure import Closure


def examine(closures: Sequence[Closure], seconds: float) -> list[Mobility] | None:
    """Give the mobility of each function of a step, or None if their values would take well over `seconds` to compare.

    It changes nothing, so another thread may be in a call of these functions. A function with an obstacle has no
    fingerprints.
    """
    effects = list(map(_effects_of, closures))
    seeded = {module for each in effects for module in each.seeded}
    unseeded = {module for each in effects for module in each.drawn - each.seeded}
    changers = {
        identity: f"{name}, which {closure.name} changes"
        for closure, each in zip(closures, effects, strict=True)
        for identity, name in each.changed.items()
    }

    budget = Budget(seconds)
    found = []
    for closure, own in zip(closures, effects, strict=True):
        try:
            obstacle = min(own.obstacles, default="") or _seeded_draw(own, seeded) or _shared_seed(own, unseeded)
            if obstacle:
                found.append(Mobility(obstacle, {}))
            else:
                found.append(_mobility_of(Readings(closure, budget), changers))
        except TooSlow:
            return None
        except Exception as error:
            found.append(Mobility(_failure_obstacle(error), {}))
    return found


def _effects_of(closure: Closure) -> Effects:
    """Find the effects of a closure. A failure to follow its source is an obstacle too."""
    effects = Effects(closure)
    try:
        effects.find()
    except Exception as error:
        effects.obstacles.add(_failure_obstacle(error))
    return effects


def _seeded_draw(effects: Effects, seeded_in_step: set[str]) -> str:
    """The obstacle of a function whose random numbers follow from a seed that something else has set."""
    for module in sorted(effects.drawn - effects.seeded):
        if module in seeded_in_step or is_seeded(module):
            name = module.removesuffix(".mtrand")
            return (
                f"draws from the seeded generator of {name}; make a generator in the call, with a seed from the record"
            )
    return ""


def _shared_seed(effects: Effects, drawn_by_others: set[str]) -> str:
    """The obstacle of a function that seeds a generator which another function of the step draws from."""
    shared = effects.seeded & drawn_by_others
    if not shared:
        return ""
    return f"seeds the generator of {min(shared).removesuffix('.mtrand')}, which another function draws from"


def _mobility_of(readings: Readings, changers: dict[object, str]) -> Mobility:
    """Give the mobility of a function with no effects. `changers` describes what the step's other functions change."""
    changed = [words for identity, words in changers.items() if identity in readings.identities]
    if changed:
        return Mobility(f"reads {min(changed)}", {})
    if readings.obstacle:
        return Mobility(readings.obstacle, {})
    return Mobility("", readings.fingerprints)


def _failure_obstacle(error: Exception) -> str:
    return f"could not be examined ({type(error).__name__}: {error})"
