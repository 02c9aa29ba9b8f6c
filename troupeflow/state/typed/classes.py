"""Names a class in stored data, and finds it again among the classes that are loaded. It never imports."""

import dataclasses
import enum
import functools
import re
import sys
import threading
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from troupeflow.state.typed.annotations import field_annotations

_MODULE_OR_ADDRESS = re.compile(r"[\w<>]+\.| at 0x\w+")
_numbers: "weakref.WeakKeyDictionary[type, int]" = weakref.WeakKeyDictionary()
_numbered: "weakref.WeakValueDictionary[tuple[str, int], type]" = weakref.WeakValueDictionary()
_counts: defaultdict[str, int] = defaultdict(int)
_numbering = threading.Lock()


def family_of(kind: type) -> str | None:
    """Which of the sorts of class that can be rebuilt it is."""
    if issubclass(kind, BaseModel):
        return "model"
    if issubclass(kind, enum.Enum):
        return "enum"
    if dataclasses.is_dataclass(kind):
        return "dataclass"
    return "namedtuple" if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def fields_of(kind: Any) -> dict[str, Any]:
    """Name to annotation."""
    match family_of(kind):
        case "model":
            kind.model_rebuild(raise_errors=False)  # Until its first use, a class may have unread annotations.
            return {name: field.annotation for name, field in kind.model_fields.items()}
        case "dataclass":
            return {field.name: field_annotations(kind).get(field.name, Any) for field in dataclasses.fields(kind)}
        case "namedtuple":
            return {name: field_annotations(kind).get(name, Any) for name in kind._fields}
    return {}


# The cache also keeps alive a class that a step made, until the next step has had its instance.
@functools.lru_cache(maxsize=1024)
def signature(kind: type) -> dict[str, str]:
    """Each field with a checksum of its annotation."""
    texts = {name: _MODULE_OR_ADDRESS.sub("", repr(annotation)) for name, annotation in fields_of(kind).items()}
    return {name: f"{zlib.crc32(text.encode(errors='replace')) & 0xFFFF:x}" for name, text in texts.items()}


def reference(kind: type) -> dict[str, Any]:
    """A class that its name does not lead to is numbered among its namesakes, in the order of their making."""
    named: dict[str, Any] = {"is": family_of(kind), "module": kind.__module__, "name": kind.__qualname__}
    named["fields"] = dict(signature(kind))
    if _bound(kind.__module__, kind.__qualname__) is not kind:
        if kind not in _numbers:
            _number_namesakes(named)
        named["number"] = _numbers.get(kind, 0)
    return named


def find(named: dict[str, Any]) -> type | None:
    """The class that is meant or, failing that, an edited form of it."""
    module, name, number = named["module"], named["name"], named.get("number")
    known = _bound(module, name) if number is None else _numbered.get((_label(module, name, named["fields"]), number))
    if isinstance(known, type) and family_of(known) == named["is"] and signature(known) == named["fields"]:
        return known
    found = _number_namesakes(named)
    same = [kind for kind in found if signature(kind) == named["fields"]]
    if number is None and known in found and named["fields"].keys() <= signature(known).keys():
        return known
    if same:
        return next((kind for kind in same if _numbers[kind] == number), same[-1])
    if not found and "[" in name:  # `Box[int]` exists only once some code has written it.
        return find(named | {"name": name.partition("[")[0], "number": None})
    stored = named["fields"].keys()
    related = [
        kind for kind in found if stored <= signature(kind).keys() or (kind is known and stored & signature(kind))
    ]
    return related[-1] if related else None


def namesakes(root: type, module: str, name: str) -> list[Any]:
    """The subclasses of `root` that may be meant, the likeliest last."""
    named = [kind for kind in dict.fromkeys(_subclasses(root)) if kind.__qualname__ == name]
    # A script's classes move between `__main__` and its file's name; a library's namesake is never meant.
    moved = [kind for kind in named if "__main__" in (module, kind.__module__) and "." not in kind.__module__]
    if module.startswith("troupeflow."):  # Ours have moved between releases.
        moved = [kind for kind in named if kind.__module__.startswith("troupeflow.")]
    return [kind for kind in moved if kind.__module__ != module] + [kind for kind in named if kind.__module__ == module]


def _number_namesakes(named: dict[str, Any]) -> list[type]:
    root = {"model": BaseModel, "enum": enum.Enum, "namedtuple": tuple}.get(named["is"], object)
    found = [kind for kind in namesakes(root, named["module"], named["name"]) if family_of(kind) == named["is"]]
    with _numbering:
        for kind in found:
            if kind not in _numbers:
                label = _label(kind.__module__, kind.__qualname__, signature(kind))
                _numbers[kind], _numbered[label, _counts[label]] = _counts[label], kind
                _counts[label] += 1
    return found


def _label(module: str, name: str, fields: dict[str, str]) -> str:
    return f"{module} {name} {sorted(fields.items())}"


def _bound(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # A module's `__getattr__` might import.
    return found


def _subclasses(root: type) -> Iterator[type]:
    child: type
    for child in type.__subclasses__(root):
        yield child
        yield from _subclasses(child)
