"""Notes which of the user's files a run reads and writes, so that `--watch` knows what to follow."""

import atexit
import functools
import inspect
import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from stat import S_ISREG
from types import CodeType, FrameType, ModuleType
from typing import Any, Self

from troupeflow.engine.fingerprints.origins import is_library_module

_OURS = str(Path(__file__).parents[1]) + os.sep


@dataclass
class UsedFiles:
    """Each with its version when it was first read."""

    loaded: dict[str, str] = field(default_factory=dict)
    """Modules, and what they read while they are imported."""
    opened: dict[str, str] = field(default_factory=dict)
    """What the user's code reads later, which no fingerprint covers."""
    written: list[str] = field(default_factory=list)
    """What the run wrote or deleted."""

    @classmethod
    def read(cls, report: Path) -> Self | None:
        """None if the run's process died."""
        try:
            return cls(**json.loads(report.read_bytes()))
        except (OSError, ValueError):
            return None


def version(file: str) -> str:
    try:
        stat = os.stat(file)
    except (OSError, ValueError):
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns}" if S_ISREG(stat.st_mode) else ""


def report_at_exit(report: Path) -> None:
    listener = _Listener()
    sys.addaudithook(listener.hear)
    # Registered first, so called last: the user's own handlers may still write files.
    atexit.register(lambda: report.write_text(listener.report(), encoding="utf-8"))


class _Listener:
    def __init__(self) -> None:
        self._used, self._written = UsedFiles(), set[str]()

    def hear(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open":
            if not (file := _path(details[0])):
                return
            if details[2] & (os.O_WRONLY | os.O_RDWR):
                self._written.add(file)
            elif (files := self._kind_of_read(inspect.currentframe())) is not None and _is_users(file):
                files.setdefault(file, version(file))
        elif event == "os.rename":
            self._written.add(_path(details[1]))
        elif event in ("compile", "exec"):  # One with a syntax error is only compiled, and a cached one only run.
            name = details[0].co_filename if isinstance(details[0], CodeType) else details[-1]
            if (file := _path(name)).endswith(".py") and _is_users(file):
                self._used.loaded.setdefault(file, version(file))

    def report(self) -> str:
        loaded, opened = self._used.loaded.copy(), self._used.opened.copy()  # A daemon thread may still open files.
        gone = [name for name in loaded | opened if not version(name)]
        return json.dumps(asdict(UsedFiles(loaded, opened, [*self._written, *gone])))

    def _kind_of_read(self, hook: FrameType | None) -> dict[str, str] | None:
        """None if troupeflow, Python's importer or the import of a library wants the file."""
        kind, frame = None, hook and hook.f_back
        while frame:
            file, is_import = frame.f_code.co_filename, frame.f_code.co_name == "<module>"
            if not file.startswith("<") and _is_users(file):
                if is_import:
                    return self._used.loaded
                kind = self._used.opened
            elif kind is None and (is_import or file.startswith((_OURS, "<frozen importlib"))):
                break
            frame = frame.f_back
        return kind


def _path(name: object) -> str:
    """An error in a hook would fail the user's own call."""
    try:
        return os.path.abspath(os.fsdecode(name)) if isinstance(name, str | bytes | os.PathLike) else ""
    except OSError:  # The working directory is gone.
        return ""


@functools.cache
def _is_users(file: str) -> bool:
    module = ModuleType("file")
    module.__file__ = file
    return "\0" not in file and not file.startswith(("/dev/", "/proc/", "/sys/")) and not is_library_module(module)
