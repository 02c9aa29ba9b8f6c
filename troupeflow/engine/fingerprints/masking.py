"""Texts as they enter a fingerprint: without keys and passwords."""

import functools
import hashlib
import re
from typing import Literal

from troupeflow.engine.fingerprints.refusal import Unreadable
from troupeflow.state.secrets import MASK, are_words, is_secret_name, known_secrets, without_keys

_SHORTEST_KEY = 8
_LONG = 200
# A missed edit is worse than a needless run, so `STOP_TOKEN = "</s>"` and `SORT_KEY = "created_at"` are no secrets.
_PASSWORD_NAME = re.compile(r"(passw(or)?d|pwd|passphrase|api[_-]?keys?|authorization)$", re.I)
_KEY_NAME = re.compile(r"(^|[_-])keys?$", re.I)
_TOPIC = re.compile(
    r"(?<![a-z])(forgot(ten)?|reset|change|lost|wrong|invalid|missing|expired|ask|enter|prior)[_ -]", re.I
)
_SENTENCE = re.compile(r"\A(?=.*[^\W\d],? [^\W\d]).*[.?!:]\s*\Z|[。，？！]", re.S)
_ADDRESS = re.compile(r"https?://")
_WITH_SCHEME = re.compile(r"(Bearer|Basic|Token|Bot|ApiKey|Key) \S+", re.I)
_ONE_WORD = re.compile(r"[\w.~+/=:-]+", re.ASCII)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w.~+/=-]{16,}", re.ASCII)
_FILE_ENDING = re.compile(r"\.[a-z]{2,7}\d?$")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]*(?:[A-Z][a-z]{2,})*\d{0,8}")


def checksum(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def secrecy(name: str, text: str) -> Literal["secret", "doubtful"] | None:
    """What a text is, going by its name. A doubtful one may neither enter a fingerprint nor be left out of it."""
    kind = _kind_of_name(name)
    if kind is None or not text or _ADDRESS.match(text):
        return None
    # A bare "password" is also a topic, or a form's label.
    is_bare = name in ("password", "Password", "authorization")
    if _SENTENCE.search(text):
        return "doubtful" if kind == "password" and not is_bare else None
    if kind == "key" and _is_a_path_or_name(text):
        return None
    if kind in ("key", "topic"):
        return "secret" if _RANDOM.fullmatch(text) else "doubtful" if kind == "topic" and _is_odd(text) else None
    if kind == "secret":
        if len(text) < _SHORTEST_KEY or not _ONE_WORD.fullmatch(text):
            return None
        return "secret" if not are_words(text) else None if name.lower().endswith("cookie") else "doubtful"
    if _WITH_SCHEME.fullmatch(text):
        return "secret"
    return "doubtful" if (is_bare and are_words(text)) or not text.isascii() or len(text.split()) > 1 else "secret"


def doubt_about(name: str) -> str:
    return f"a text called `{name}` that may be a secret (make it a SecretStr, or give it another name)"


def _is_a_path_or_name(text: str) -> bool:
    """As are the keys of a file in a bucket and of a cache's entry, whatever digits they hold."""
    pieces = re.split(r"[-_/.]", text)
    return bool(_FILE_ENDING.search(text)) or (len(pieces) > 1 and all(map(_WORD_OR_NUMBER.fullmatch, pieces)))


def _is_odd(text: str) -> bool:
    return text.isascii() and len(text.split()) == 1 and any(map(str.isdigit, text))


@functools.lru_cache(maxsize=4096)
def _kind_of_name(name: str) -> str | None:
    kind = "password" if _PASSWORD_NAME.search(name) else "secret" if is_secret_name(name) else None
    if kind and _TOPIC.search(name):
        return "topic"
    return kind or ("key" if _KEY_NAME.search(name) else None)


class Masking:
    """For one fingerprint or one execution, so that the environment's secrets are read once at most."""

    @functools.cached_property
    def secrets(self) -> tuple[str, ...]:
        return tuple(secret for secret in known_secrets() if len(secret) >= 20 or any(map(str.isdigit, secret)))

    def text(self, text: str, name: str = "") -> str:
        if name and _kind_of_name(name) and (found := secrecy(name, text)):
            if found == "doubtful":
                raise Unreadable(doubt_about(name))
            return ascii(MASK)
        return ascii(text) if len(text) < _SHORTEST_KEY else _masked(text, self.secrets)


@functools.lru_cache(maxsize=1024)
def _masked(text: str, secrets: tuple[str, ...]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    text = without_keys(text)
    return checksum(text) if len(text) > _LONG else ascii(text)
