"""A text behind its CRC-32, which shows damage. It is no proof against someone who means to change a run."""

import zlib

from troupeflow.state.text import well_formed


def checksum(text: str, previous: int = 0) -> int:
    return zlib.crc32(text.encode(), previous)


def with_checksum(text: str, previous: int = 0) -> tuple[str, int]:
    """With the `previous` text's checksum, this one covers all before it, and their order."""
    text = well_formed(text)  # Or the serializer would mend it, and the checksum would no longer match.
    total = checksum(text, previous)
    return f"{total:08x} {text}", total


def checked(stored: str, previous: int = 0) -> tuple[str, int]:
    claimed, _, text = stored.partition(" ")
    total = checksum(text, previous)
    if claimed != f"{total:08x}":
        raise ValueError("a checksum does not match")
    return text, total
