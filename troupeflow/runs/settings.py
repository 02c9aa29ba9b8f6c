"""Tells a fork which members have changed."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from troupeflow.engine.member import Member, member_at


class Snapshot:
    """A workflow's settings when a run began, since a notebook's user may well change them in place afterwards."""

    def __init__(self, root: Member) -> None:
        self._root = root
        self._settings: dict[int, tuple[Member, tuple[Any, ...]]] = {}
        self._note(root)

    def _note(self, member: Member) -> None:
        if id(member) not in self._settings:
            self._settings[id(member)] = (member, _settings_of(member))
            for inner in member.members.values():
                self._note(inner)

    def has_changed(self, origin: Sequence[str], root: Member) -> bool:
        old, new = member_at(self._root, origin), member_at(root, origin)
        if old is None or new is None:
            return True
        return not _same(
            self._settings[id(old)][1] if id(old) in self._settings else _settings_of(old), _settings_of(new)
        )


def _settings_of(member: Member) -> tuple[Any, ...]:
    # Retries, time-outs and undoing bear on whether there is a result, not on what it is.
    prompts = dict(getattr(member, "prompts", {}))
    return (member.kind, list(member.members), member.rules.input, member.rules.check, prompts, member.settings())


def _same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return _same(list(old.items()), list(new.items()))
    if isinstance(old, type) and isinstance(new, type) and issubclass(old, BaseModel) and issubclass(new, BaseModel):
        return old.model_json_schema() == new.model_json_schema()
    if type(old) is not type(new):
        return False
    if isinstance(old, BaseChatModel):
        return old.is_lc_serializable() and old.to_json().get("kwargs") == new.to_json().get("kwargs")
    # A tool is a Pydantic model too, but has changed unless it is the same object.
    return not isinstance(old, Runnable) and bool(old == new)
