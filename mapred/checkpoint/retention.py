"""Which points' datasets a restart can do without: those that the driver has let go of and only saved steps read."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary, ref

from mapred.storage.store import Store


class Retention:
    def __init__(self) -> None:
        self._held: dict[int, list[ref[Store]]] = {}
        self._points: WeakKeyDictionary[Store, set[int]] = WeakKeyDictionary()
        self._let_go: list[int] = []
        self._replayed: set[int] = set()

    def hold(self, number: int, stores: Sequence[Store]) -> None:
        """These are now the datasets of a point."""
        let_go = self._let_go
        self._held[number] = [ref(store, lambda _: let_go.append(number)) for store in stores]
        for store in stores:
            self._points.setdefault(store, set()).add(number)

    def points_of(self, rows: object) -> set[int]:
        return self._points.get(rows, set()) if isinstance(rows, Store) else set()

    def keep(self, numbers: Iterable[int]) -> None:
        """These points' datasets are read by work that a restart would repeat."""
        self._replayed.update(numbers)

    def unneeded(self) -> list[int]:
        """The points that have become so since the last call."""
        numbers = {self._let_go.pop() for _ in range(len(self._let_go))} - self._replayed
        return sorted(number for number in numbers if all(store() is None for store in self._held[number]))
