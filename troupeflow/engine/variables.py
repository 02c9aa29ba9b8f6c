"""A pattern's variables as the plain data that a graph's state holds."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.result import Result
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.errors import Fault, TroupeflowError, UsageError, error_of
from troupeflow.state.values import encode, restore

T = TypeVar("T")

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset)}


class Codec:
    """Encoded values stand inside a list, which a patch replaces whole."""

    def __init__(
        self, execution: ExecutionContext, path: str, given: Result | None, workspace: Mapping[str, Record]
    ) -> None:
        self._execution, self._path, self._given, self._workspace = execution, path, given, workspace
        self.is_plain = True
        """False once it has met an object that lives only in this process."""

    def dump_object(self, local: object) -> Any:
        if type(local) in (dict, list, set, Counter) or isinstance(local, BaseModel):
            return {"$whole": self.dump(local)}
        if isinstance(local, dict | list | set) or not (dataclasses.is_dataclass(local) or hasattr(local, "__dict__")):
            return {"$whole": self._by_id(local)}
        names = vars(local) if hasattr(local, "__dict__") else [it.name for it in dataclasses.fields(local)]  # type: ignore[arg-type]
        return {name: self.dump(getattr(local, name)) for name in names}

    def load_object(self, kind: type[T], data: dict[str, Any]) -> T:
        local: T = self.load(data["$whole"]) if "$whole" in data else kind()
        for name in data.keys() - {"$whole"}:
            object.__setattr__(local, name, self.load(data[name]))
        return local

    def dump(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is Result:
            return self._dump_result(value)
        if kind is list:
            return [self.dump(item) for item in value]
        if kind is Counter:
            return {"$counter": self.dump(dict(value))}
        if kind is dict and all(type(key) is str and not key.startswith("$") for key in value):
            return {key: self.dump(item) for key, item in value.items()}
        if kind is dict:
            return {"$items": [self.dump(list(item)) for item in value.items()]}
        if kind in _COLLECTIONS.values():
            return {"$collection": kind.__name__, "items": self.dump(list(value))}
        if isinstance(value, TroupeflowError):  # While the process lasts, it keeps its traceback.
            self._execution.objects[id(value)] = value
            return {"$error": value.fault().model_dump(), "id": id(value)}
        if isinstance(value, BaseModel):
            with contextlib.suppress(ValueError):
                return {"$value": [encode(value)]}
        return self._by_id(value)

    def load(self, data: Any) -> Any:
        match data:
            case list():
                return [self.load(item) for item in data]
            case {"$entry": path}:
                return self.entry_result(path, self._workspace)
            case {"$input": _}:
                return self._given
            case {"$parts": parts}:
                return Result.join(self.load(parts))
            case {"$result": [value]}:
                return Result(value, tuple(data["reads"]), tuple(data["source_ids"]), data["joined"])
            case {"$counter": counts}:
                return Counter(self.load(counts))
            case {"$items": items}:
                return dict(self.load(items))
            case {"$collection": name}:
                return _COLLECTIONS[name](self.load(data["items"]))
            case {"$error": fault}:
                return error_of(Fault(**fault), self._execution.objects.get(data["id"]))
            case {"$value": [value]}:
                return restore(value)
            case {"$object": number}:
                return self._execution.objects[number]
            case dict():
                return {key: self.load(item) for key, item in data.items()}
        return data

    def entry_result(self, path: str, entries: Mapping[str, Record]) -> Result:
        if path not in entries:
            raise UsageError(f"the state's workspace has no entry '{path}'", "Give it a value with update_state.")
        source_ids = self._execution.journal.ledger.entries.get(path, {}).get("source_ids", ())
        return Result(entries[path]["value"], (path,), tuple(source_ids), path=path)

    def _dump_result(self, result: Result) -> Any:
        if result is self._given:
            return {"$input": True}
        if result.path and paths.is_within(result.path, self._path):
            return {"$entry": result.path}
        if result.parts is not None:
            return {"$parts": self.dump(dict(result.parts))}
        return inline(result)

    def _by_id(self, value: object) -> Any:
        self._execution.objects[id(value)], self.is_plain = value, False
        return {"$object": id(value)}


def entries_named(data: Any) -> Iterator[str]:
    """The paths that dumped variables hold in place of those entries' values."""
    if isinstance(data, dict) and "$entry" in data:
        yield data["$entry"]
    elif isinstance(data, list) or (isinstance(data, dict) and data.keys().isdisjoint(("$result", "$value"))):
        for part in data.values() if isinstance(data, dict) else data:
            yield from entries_named(part)


def inline(result: Result) -> dict[str, Any]:
    made_from = {"reads": list(result.reads), "source_ids": list(result.source_ids)}
    return {"$result": [result.data], **made_from, "joined": result.joined}
