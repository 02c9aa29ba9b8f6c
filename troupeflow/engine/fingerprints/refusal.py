UNKNOWN = "?"
"""With the reason after it, this is stored in place of a fingerprint."""


class NoFingerprint(Exception):
    """There is no telling whether the definition has changed. Its text says why, for a user to read."""


class Unreadable(Exception):
    """Its text says what a value is, such as "an open file". Whoever knows the value's name makes the refusal."""
