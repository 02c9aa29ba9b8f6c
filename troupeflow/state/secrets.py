"""Keeps keys and passwords out of the error text that is stored, streamed and printed."""

import os
import re

MASK = "***"
# Shorter values, such as the "none" that local servers take as a key, would mask ordinary words.
_SHORTEST_SECRET = 8
_SECRET_VARIABLES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_LABELLED_SECRET = re.compile(
    r"(://[^/\s:@]*:)[^\s/]+(?=@)|(\bBearer\s+)[\w.~+/=-]{8,}|((?:api[_-]?key|token|password)=)[^\s&\"']+", re.I
)
_SECRET_NAME = re.compile(
    r"((api|access|private|secret|auth|app|license|subscription)[_-]?keys?|(^|[_-])(token|pwd)|(access|auth|api)token|secret"
    r"|passw(or)?d|passphrase|credentials?|authorization|cookie)$",
    re.I,
)
_KEY_LIKE = re.compile(
    r"\b(?:(?:sk-|tvly-|xox[abp]-)[\w-]{12,}|(?:hf|gsk|ghp|lsv2)_(?=\w*\d)\w{24,}|AIza[\w-]{30,})", re.ASCII
)
_known: set[str] = set()


def remember_secret(secret: str) -> None:
    """Have `redact` mask a key that was passed in code and so is in no environment variable."""
    if len(secret) >= _SHORTEST_SECRET:
        _known.add(secret)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def is_secret(name: str, text: str) -> bool:
    """Whether a variable, a field or a header of this name, holding this text, looks like a key or holds one."""
    return bool(text) and (is_secret_name(name) or _KEY_LIKE.fullmatch(text) is not None or redact(text) != text)


def known_secrets() -> list[str]:
    """The longest first, since one may hold another."""
    from_environment = {os.environ.get(name, "") for name in os.environ if name.endswith(_SECRET_VARIABLES)}
    found = [secret for secret in _known | from_environment if len(secret) >= _SHORTEST_SECRET]
    return sorted(found, key=lambda secret: (-len(secret), secret))


def without_keys(text: str) -> str:
    """Masks what is a key by its form or its label, whether or not it is known."""
    return _KEY_LIKE.sub(MASK, _without_labelled(text))


def redact(text: str) -> str:
    for secret in known_secrets():
        text = text.replace(secret, MASK)
    return _without_labelled(text)


def _without_labelled(text: str) -> str:
    return _LABELLED_SECRET.sub(lambda found: (found[1] or found[2] or found[3]) + MASK, text)
