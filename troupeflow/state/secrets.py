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
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{1,16}|[A-Z]{1,12})(?:[-_/.](?:[A-Z]?[a-z]{1,16}))*\.*")
_PLACEHOLDER = re.compile(r"(\$?\{\w*\}|<\w+>|%s)[.,;)]*")
# Chinese has no space to end a value.
_END_OF_VALUE = re.compile("[\u2e80-\uffff]")
_AN_OPTIONS_VALUE = re.compile(r"(?<![\w%-])(?!(?:host|port|dbname|user) ?=)([\w%-]+ ?= ?)(?:'[^']*'?|[^\s&;]+)")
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
    """Masks what is a key by its form or its label, whether or not it is known. Unlike `redact`, it spares prose."""
    text = _LABELLED_SECRET.sub(_labelled_key, text)
    return _KEY_LIKE.sub(lambda found: found[0] if are_words(found[0]) else MASK, text)


def are_words(text: str) -> bool:
    """As in "securities." or "sk-learn-compatible", which no key looks like."""
    return _WORDS.fullmatch(text) is not None


def _labelled_key(found: re.Match[str]) -> str:
    label = found[1] or found[2] or found[3]
    value, rest = found[0].removeprefix(label), ""
    if found[3] and (cut := _END_OF_VALUE.search(value)):
        value, rest = value[: cut.start()], value[cut.start() :]
    is_plain = are_words(value) if found[2] else not value or _PLACEHOLDER.fullmatch(value)
    is_a_setting = label.lower() == "token=" and len(value) < _SHORTEST_SECRET
    return found[0] if is_plain or is_a_setting else label + MASK + rest


def redact(text: str) -> str:
    for secret in known_secrets():
        text = text.replace(secret, MASK)
    return _without_labelled(text)


def redact_address(address: str) -> str:
    """A database's address, with only the options that say where it is. A misspelt one may hold the password."""
    return _AN_OPTIONS_VALUE.sub(rf"\1{MASK}", redact(address))


def _without_labelled(text: str) -> str:
    return _LABELLED_SECRET.sub(lambda found: (found[1] or found[2] or found[3]) + MASK, text)
