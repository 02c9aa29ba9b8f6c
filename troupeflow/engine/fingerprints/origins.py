"""Tells the user's own code, which is read, from installed libraries, which count by name."""

import functools
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

_HEAP_TYPE = 1 << 9


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[2])]
    # On Windows the list holds the environment's own folder too, which may be the project's.
    return tuple(os.path.realpath(folder) + os.sep for folder in folders if folder != sys.prefix)


@functools.lru_cache(maxsize=4096)
def _is_library_file(file: str) -> bool:
    path = os.path.realpath(file)
    return path.startswith(_library_folders()) or not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def is_library_module(module: Any) -> bool:
    names = vars(module) if isinstance(module, ModuleType) else {}
    if names.get("__name__", "__main__") == "__main__":
        return False
    if file := names.get("__file__") or next(iter(names.get("__path__", ())), None):
        return _is_library_file(file)
    package = names["__name__"].partition(".")[0]
    if package in sys.stdlib_module_names:
        return True
    return package != names["__name__"] and is_library_module(sys.modules.get(package))


def is_library_package(name: str) -> bool:
    """Without importing it. One that is not installed is none of the user's either."""
    if name in sys.modules:
        return is_library_module(sys.modules[name])
    spec = importlib.util.find_spec(name)
    place = spec and (spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None))
    return not place or _is_library_file(place)


def is_library_function(fn: FunctionType) -> bool:
    # By its code, since a decorator gives its wrapper the module of the function inside.
    file = fn.__code__.co_filename
    if file.startswith("<"):
        return file.startswith("<frozen") or is_library_module(sys.modules.get(fn.__globals__.get("__name__", "")))
    return _is_library_file(file)


def by_class(fn: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remembers what `fn` says of a class."""
    return functools.lru_cache(maxsize=2048)(fn)


@by_class
def is_library_class(kind: type) -> bool:
    """Not one that a library made to the user's order, as `create_model` does."""
    if not kind.__flags__ & _HEAP_TYPE:
        return True
    found: Any = sys.modules.get(kind.__module__)
    if not is_library_module(found):
        return False
    for name in kind.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    made_to_order = kind.__module__ in ("abc", "types") or "<locals>" in kind.__qualname__
    return "[" not in kind.__name__ and (found is kind or not (made_to_order or _has_fields(kind)))


def _has_fields(kind: type) -> bool:
    return any(hasattr(kind, name) for name in ("__pydantic_fields__", "__total__", "__members__", "_fields"))


def library_name(named: Any) -> str:
    """Without the inner modules, which move from one version to the next."""
    package = str(getattr(named, "__module__", "")).partition(".")[0]
    return f"{package}.{getattr(named, '__qualname__', '')}"
