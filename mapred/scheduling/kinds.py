"""The kinds of work that may move during one method of the API."""

from collections import defaultdict

from mapred.scheduling.costs import Costs
from mapred.scheduling.permissions import Permissions
from mapred.scheduling.work import WorkKind


class Kinds:
    """The shared kinds of work. All ranks add them in the same order, so a message can name one by its number."""

    def __init__(self, permissions: Permissions) -> None:
        self.permissions = permissions
        self._kinds: list[WorkKind] = []
        self._costs: defaultdict[str, Costs] = defaultdict(Costs)

    def __len__(self) -> int:
        return len(self._kinds)

    def __getitem__(self, number: int) -> WorkKind:
        return self._kinds[number]

    def add(self, kind: WorkKind) -> None:
        """Give a kind the next number, unless it has one."""
        if kind.number is None:
            kind.number = len(self._kinds)
            self._kinds.append(kind)
            self.permissions.add(kind)
            self.costs(kind).passes += 1

    def costs(self, kind: WorkKind) -> Costs:
        """Give the cost model of a kind. It outlasts `clear`, and so serves the later rounds of a loop."""
        return self._costs[kind.name]

    def clear(self) -> None:
        for kind in self._kinds:
            kind.number = None
        self._kinds = []
        self.permissions.clear()
