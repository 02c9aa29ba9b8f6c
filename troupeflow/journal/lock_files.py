"""How a process shows the others of its machine that it lives, and which runs it holds.

It holds the lock on a file of its own, which the system frees however it dies. Beside that is a folder with an empty
file for each of its runs. Removing one needs neither the database nor room on the disk. A lock for each run would use
up file descriptors.
"""

import contextlib
import hashlib
import os
import shutil
import uuid
import weakref
from pathlib import Path

from filelock import FileLock, Timeout


class Owner:
    def __init__(self, folder: Path) -> None:
        self.id = uuid.uuid4().hex
        self._runs = folder / f"{self.id}.runs"
        folder.mkdir(exist_ok=True)
        alive = FileLock(folder / self.id, thread_local=False)
        alive.acquire()
        weakref.finalize(self, _leave, alive, os.getpid())
        self._runs.mkdir()

    def is_intact(self) -> bool:
        """False once someone has removed the folder."""
        return self._runs.exists()

    def hold(self, run_id: str) -> None:
        _mark(self._runs, run_id).touch()

    def holds(self, run_id: str) -> bool:
        return _mark(self._runs, run_id).exists()

    def let_go(self, run_id: str) -> None:
        _mark(self._runs, run_id).unlink(missing_ok=True)


def is_held(folder: Path, owner: str, run_id: str) -> bool:
    owner = uuid.UUID(owner).hex  # It comes from the database, and must not name another file.
    runs = folder / f"{owner}.runs"
    alive = FileLock(folder / owner, timeout=0)
    try:
        alive.acquire()
    except Timeout:
        # A release of format 1 makes no such folder.
        return _mark(runs, run_id).exists() or not runs.exists()
    _leave(alive, os.getpid())
    return False


def _mark(runs: Path, run_id: str) -> Path:
    return runs / hashlib.sha256(run_id.encode()).hexdigest()[:32]


def _leave(alive: FileLock, pid: int) -> None:
    if pid != os.getpid():  # A forked child ends, and these are its parent's.
        return
    alive.release()
    shutil.rmtree(alive.lock_file + ".runs", ignore_errors=True)
    with contextlib.suppress(OSError):
        Path(alive.lock_file).unlink()
