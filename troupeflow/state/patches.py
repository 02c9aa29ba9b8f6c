"""Changes to plain data, so that a node writes only what it changed, and nodes side by side do not undo each other."""

from typing import Any

_DROP, _APPEND = {"$drop": True}, "$append"


def difference(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The patch from `old` to `new`. It looks inside dicts, and knows a list that only grew."""
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys(), _DROP)
    for key, value in new.items():
        before = old.get(key)
        if isinstance(before, dict) and isinstance(value, dict):
            if inner := difference(before, value):
                patch[key] = inner
        elif isinstance(before, list) and isinstance(value, list) and _same(before, value[: len(before)]):
            if len(value) > len(before):
                patch[key] = {_APPEND: value[len(before) :]}
        elif key not in old or not _same(before, value):
            patch[key] = value
    return patch


def patched(old: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    new = dict(old)
    for key, change in patch.items():
        before = old.get(key)
        if not isinstance(change, dict):
            new[key] = change
        elif change == _DROP:
            new.pop(key, None)
        elif _APPEND in change:
            new[key] = [*(before or ()), *change[_APPEND]]
        else:
            new[key] = patched(before if isinstance(before, dict) else {}, change)
    return new


def _same(old: Any, new: Any) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and from True."""
    if old is new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return list(old) == list(new) and all(map(_same, old.values(), new.values()))
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    return type(old) is type(new) and bool(old == new)
