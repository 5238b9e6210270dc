class WorkRange:
    """The items from `start` up to `stop`. Their holder claims from the front, and gives away from the back."""

    def __init__(self, start: int, stop: int) -> None: ...
    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    def __len__(self) -> int: ...
    def claim(self, item: object = None) -> bool:
        """Start on the next item, if there is one. It ignores its argument, so that `takewhile` can call it."""

    def skip(self) -> None:
        """Claim all items that are left."""

    def restart_at(self, start: int) -> None:
        """Put back the claimed items from this one on."""

    def cut(self, wanted: int) -> int:
        """Give away the items from this one on, as far as they are not claimed. Returns the new `stop`."""
