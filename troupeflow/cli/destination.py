"""Where a result goes: the file that `--out` names, or standard output."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from troupeflow.cli.terminal import print_text, say
from troupeflow.state.errors import TroupeflowError, UsageError

_SQLITE_HEADER = b"SQLite format 3\0"


def checked_out(out: str | None) -> Path | None:
    """Refuses a file that cannot be written before anything is paid for, and leaves it as it was."""
    if out is None or out == "-":
        return None
    path = Path(os.path.expanduser(out)).absolute()
    if path.suffix.lower() in (".pdf", ".docx", ".xlsx", ".pptx"):
        raise UsageError(f"--out writes text, which is no {path.suffix} file", "Use .md, or .svg for a picture.")
    with _writing(out, UsageError, "Name a file in a folder that exists and can be written to."):
        if path.is_dir() or out.endswith(("/", os.sep)):
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        _refuse_a_database(path, "Name another file.")
        if not path.exists():
            path.touch()
            path.resolve().unlink()
    return path


def would_be_searched(path: Path, folder: Path) -> bool:
    from troupeflow.tools.documents.readers import READERS

    return path.suffix.lower() in READERS and path.resolve().is_relative_to(folder.resolve())


def deliver(text: str, path: Path | None, *, remedy: str = "Name another file.") -> None:
    if path is None:
        print_text(text)
        return
    with _writing(str(path), TroupeflowError, remedy):
        _refuse_a_database(path, remedy)  # The run's own store may be newer than the first check.
        path.write_text(text.removesuffix("\n") + "\n", encoding="utf-8")
    say(f"Wrote {path}")


def _refuse_a_database(path: Path, remedy: str) -> None:
    if path.is_file():
        with path.open("r+b") as file:
            if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                raise UsageError(f"--out would overwrite the database {path}", remedy)


@contextlib.contextmanager
def _writing(name: str, kind: type[TroupeflowError], remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write '{name}': {error.strerror}", remedy) from None
