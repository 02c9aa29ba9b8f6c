"""What passes from step to step in this process but is never stored: secrets, and objects with no JSON form."""

import contextlib
import copy
import hmac
import os
import threading
import uuid
from collections import OrderedDict
from contextvars import ContextVar
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr

from troupeflow.state.secrets import remember_secret

SECRET_TYPES = (SecretStr, SecretBytes, Secret)
STARS = "**********"
_MOST_OBJECTS = 256

dumping = ContextVar("dumping", default=False)
# It dies with the process, so a stored ticket tells nothing of its secret.
_TICKET_KEY = os.urandom(32)
_secrets: dict[str, Any] = {}
_objects: OrderedDict[str, Any] = OrderedDict()
_lock = threading.Lock()


class SecretNotStored(RuntimeError):
    """A secret was used after its run was read back in another process."""


class LostSecret(SecretStr):
    """Stands where a secret stood, so that the run can be read and only a step that uses the secret fails."""

    def __init__(self, place: str, ticket: str) -> None:
        super().__init__(STARS)
        self.place, self.ticket = place, ticket

    def get_secret_value(self) -> str:
        if dumping.get():
            return STARS
        raise SecretNotStored(
            f"the secret in {self.place} was not stored, and the process that had it is gone. "
            "Pass secrets in `deps`, or fork the run with `rerun` naming the step that returned it."
        )

    def __str__(self) -> str:
        return self.get_secret_value()

    def __repr__(self) -> str:
        return "<a secret that was not stored>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LostSecret) and other.ticket == self.ticket

    def __hash__(self) -> int:
        return hash(self.ticket)


def hold_secret(secret: Any) -> str:
    if isinstance(secret, LostSecret):
        return secret.ticket
    inner = secret.get_secret_value() if isinstance(secret, SECRET_TYPES) else secret
    if isinstance(inner, str):
        remember_secret(inner)
    ticket = hmac.new(_TICKET_KEY, ascii((type(secret), inner)).encode(), "sha256").hexdigest()[:20]
    _secrets[ticket] = _copied(secret)
    return ticket


def held_secret(ticket: str, place: str) -> Any:
    return _copied(_secrets[ticket]) if ticket in _secrets else LostSecret(place, ticket)


def hold_object(value: Any) -> str:
    ticket, kept = uuid.uuid4().hex[:16], _copied(value)
    with _lock:
        _objects[ticket] = kept
        if len(_objects) > _MOST_OBJECTS:
            _objects.popitem(last=False)
    return ticket


def held_object(ticket: str) -> Any:
    """Raises `KeyError` in another process, or once many others have been held since."""
    with _lock:
        _objects.move_to_end(ticket)
        kept = _objects[ticket]
    return _copied(kept)


def _copied(value: Any) -> Any:
    with contextlib.suppress(Exception):  # A lock or a connection cannot be copied, and is meant to be shared.
        return copy.deepcopy(value)
    return value
