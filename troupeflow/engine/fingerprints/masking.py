"""Texts as they enter a fingerprint: without keys and passwords."""

import functools
import hashlib
import re

from troupeflow.state.secrets import MASK, is_secret_name, known_secrets, without_keys

_SHORTEST_KEY = 8
_LONG = 200
# A missed edit is worse than a needless run, so `STOP_TOKEN = "</s>"` and `SORT_KEY = "created_at"` are no secrets.
_PASSWORD_NAME = re.compile(r"(passw(or)?d|pwd|passphrase|api[_-]?keys?|authorization)$", re.I)
_KEY_NAME = re.compile(r"(^|[_-])keys?$", re.I)
_ONE_WORD = re.compile(r"[\w.~+/=:-]+", re.ASCII)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w.~+/=-]{16,}", re.ASCII)


def checksum(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def looks_secret(name: str, text: str) -> bool:
    kind = _kind_of_name(name)
    if kind == "secret":
        return len(text) >= _SHORTEST_KEY and _ONE_WORD.fullmatch(text) is not None
    return kind == "password" or (kind == "key" and _RANDOM.fullmatch(text) is not None)


@functools.lru_cache(maxsize=4096)
def _kind_of_name(name: str) -> str | None:
    if _PASSWORD_NAME.search(name):
        return "password"
    return "secret" if is_secret_name(name) else "key" if _KEY_NAME.search(name) else None


class Masking:
    """For one fingerprint or one execution, so that the environment's secrets are read once at most."""

    @functools.cached_property
    def secrets(self) -> tuple[str, ...]:
        return tuple(secret for secret in known_secrets() if len(secret) >= 20 or any(map(str.isdigit, secret)))

    def text(self, text: str, name: str = "") -> str:
        if name and looks_secret(name, text):
            return ascii(MASK)
        return ascii(text) if len(text) < _SHORTEST_KEY else _masked(text, self.secrets)


@functools.lru_cache(maxsize=1024)
def _masked(text: str, secrets: tuple[str, ...]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    text = without_keys(text)
    return checksum(text) if len(text) > _LONG else ascii(text)
