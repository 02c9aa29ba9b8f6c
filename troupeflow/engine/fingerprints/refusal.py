UNKNOWN = "?"
"""With the reason after it, this is stored in place of a fingerprint."""


class NoFingerprint(Exception):
    """There is no telling whether the definition has changed. `reason` says why, for a user to read."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Unreadable(Exception):
    """Its text says what a value is, such as "an open file". Whoever knows the value's name makes the refusal."""
