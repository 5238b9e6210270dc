"""A thread that answers other ranks while this one is inside a long call of the user's function."""

import threading
from collections.abc import Callable


class Responder:
    def __init__(self, respond: Callable[[], float]) -> None:
        """`respond` is called again and again, and gives the seconds until the next time."""
        self._respond = respond
        self._ended = threading.Event()
        self.error: BaseException | None = None
        """What ended the thread, for the main one to raise."""
        self._thread = threading.Thread(target=self._run, name="mapred responder", daemon=True)
        self._thread.start()

    def end(self) -> None:
        self._ended.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._ended.wait(self._respond()):
                pass
        except BaseException as error:
            self.error = error
