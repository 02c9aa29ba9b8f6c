"""Keeps keys and passwords out of the error text that is stored, streamed and printed."""

import os
import re

MASK = "***"
# Shorter values, such as the "none" that local servers take as a key, would mask ordinary words.
_SHORTEST_SECRET = 8
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_LABELLED_SECRET = re.compile(
    r"(://[^/\s:@]*:)[^\s/]+(?=@)|(\bBearer\s+)[\w.~+/=-]{8,}|((?:api[_-]?key|token|password)=)[^\s&\"']+", re.I
)
_SECRET_NAME = re.compile(
    r"((api|access|private|secret|auth|app|license|subscription)[_-]?keys?|(^|[_-])(token|pwd)|(access|auth|api)token|secret"
    r"|passw(or)?d|passphrase|credentials?|authorization|cookie)$",
    re.I,
)
_KEY_LIKE = re.compile(r"(sk|pk|tvly|hf|gsk|ghp|xox[abp]|lsv2)[-_][\w-]{12,}|AIza[\w-]{30,}")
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


def redact(text: str) -> str:
    from_environment = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
    for secret in sorted(_known | from_environment, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return _LABELLED_SECRET.sub(lambda found: (found[1] or found[2] or found[3]) + MASK, text)
