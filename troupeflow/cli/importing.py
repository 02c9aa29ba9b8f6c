"""Finds what `app.py:flow` or `package.module:flow` names."""

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

from troupeflow.cli.terminal import prints_aside
from troupeflow.engine.fingerprints.origins import is_library_package
from troupeflow.state.errors import TroupeflowError, UsageError
from troupeflow.state.text import shorten

_FORMS = "Write FILE.py:NAME or package.module:NAME."
# A Chinese keyboard types a full-width colon. Before Chinese words, it belongs to a task.
_REFERENCE = re.compile(
    r"(?P<file>[^\n]+\.py)(?:(?::|：(?=[a-z0-9_]+$))(?P<name>\w*))?|(?P<module>\w+(?:\.\w+)*):(?P<member>\w+)", re.I
)


def is_reference(text: str) -> bool:
    """Whether a lone argument names a workflow, and so is no task such as "Explain app.py" or "对比:飞书和钉钉"."""
    found = _REFERENCE.fullmatch(text)
    if found and found["file"] and Path(found["file"]).expanduser().is_file():
        return True
    return bool(found) and text.isascii() and " " not in text


def import_reference(reference: str) -> Any:
    found = _REFERENCE.fullmatch(reference)
    if not found:
        raise UsageError(f"{shorten(reference, 80)!r} does not name a workflow", _FORMS)
    source, name = found["file"] or found["module"], found["name"] or found["member"] or "flow"
    try:
        with prints_aside():
            module = _from_file(Path(source).expanduser()) if found["file"] else _from_module(source)
    except (Exception, SystemExit) as error:
        raise _unloadable(source, error) from error
    if not hasattr(module, name):
        from troupeflow.graphs.workflow import Workflow

        flows = [key for key, value in vars(module).items() if isinstance(value, Workflow)]
        remedy = f"Its workflows are: {', '.join(flows)}." if flows else "Assign a workflow to that name in it."
        raise UsageError(f"{source} has no '{name}'", remedy)
    return getattr(module, name)


class ImportsByFolder:
    """Python has one module of each name, so v2/app.py would be given the prompts.py that v1/app.py has imported."""

    def __init__(self, references: Sequence[str | None]) -> None:
        files = set(map(file_in, references))
        folders = {Path.cwd(), *(file.parent for file in files if file)}
        modules = [{*folder.glob("*.py"), *(it.parent for it in folder.glob("*/*.py"))} - files for folder in folders]
        names = [module.stem for module in chain(*modules) if module.stem != "__init__"]
        # A module may not bear being run twice, so nothing is set aside without need.
        self._names_clash = len(set(names)) < len(names)
        self._path, self._shared = list(sys.path), set(sys.modules)
        self._folder: Path | None = None
        self._aside: dict[Path | None, tuple[list[str], dict[str, ModuleType]]] = {}

    def turn_to(self, reference: str | None) -> None:
        """Sets aside what the last folder's workflows imported of the user's code, and brings back this one's."""
        folder = file.parent if (file := file_in(reference)) else Path.cwd()
        if self._names_clash and folder != self._folder:
            own = [name for name in sys.modules.keys() - self._shared if _is_the_users(name.partition(".")[0])]
            self._aside[self._folder] = list(sys.path), {name: sys.modules.pop(name) for name in own}
            sys.path[:], modules = self._aside.get(folder, (self._path, {}))
            sys.modules.update(modules)
            self._folder = folder


def file_in(reference: str | None) -> Path | None:
    found = _REFERENCE.fullmatch(reference or "")
    return Path(found["file"]).expanduser().resolve() if found and found["file"] else None


def _is_the_users(package: str) -> bool:
    return bool(getattr(sys.modules.get(package), "__spec__", None)) and not is_library_package(package)


def _from_module(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError("there is no such file" + ("" if path.is_absolute() else f" in {Path.cwd()}"), _FORMS)
    path = path.resolve()
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    # As `python app.py` would find the file's neighbours, and `python -m package.app` its package's.
    for folder in (Path.cwd(), path.parent, root):
        _search_first(folder)
    name = ".".join(parts)
    loaded = sys.modules.get(name)
    if loaded and getattr(loaded, "__file__", None) != str(path):
        name = f"_troupeflow_{path.stem}"  # A file called `random.py` must not replace the library's module.
    if name not in sys.modules or sys.modules[name].__file__ != str(path):
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise UsageError("Python does not import it", "End its name in .py, in lower case.")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _unloadable(source: str, error: BaseException) -> UsageError:
    stem = Path(source).stem if source.lower().endswith(".py") else source.rpartition(".")[2]
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).stem == stem]
    where = f"cannot load {source}" + (f", line {lines[-1]}" if lines else "")
    if isinstance(error, TroupeflowError):
        return UsageError(f"{where}: {error.cause}", error.remedy)
    if isinstance(error, SystemExit):
        return UsageError(f"{where}: it exits when imported", 'Put that under `if __name__ == "__main__":`.')
    return UsageError(f"{where}: {type(error).__name__}: {error}", "TROUPEFLOW_TRACEBACK=1 shows the traceback.")
