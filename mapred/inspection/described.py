"""Objects that a fingerprint does not look into."""


class Described:
    """An object of mapred's that the user's values may hold, and that a fingerprint knows by a description."""

    def _description(self) -> object:
        """Give the value that a fingerprint takes in place of this object."""
        raise NotImplementedError
