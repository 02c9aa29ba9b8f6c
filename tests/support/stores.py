"""Ways into a store from outside, and checkpointers of kinds that users bring."""

import asyncio
import contextlib
import sqlite3
import subprocess
import sys
import textwrap

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver


def sql(store, statement, *values):
    if str(store).startswith("postgresql://"):
        import psycopg

        with psycopg.connect(store, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Backwards:
    """A cipher in form only."""

    def encrypt(self, plaintext):
        return "backwards", plaintext[::-1]

    def decrypt(self, ciphername, ciphertext):
        return ciphertext[::-1]


class AsyncOnlySaver(BaseCheckpointSaver):
    """As one on an async client, it works only on the loop that first used it."""

    def __init__(self):
        super().__init__()
        self.inner, self.loops = InMemorySaver(), set()

    def _inner(self):
        self.loops.add(asyncio.get_running_loop())
        assert len(self.loops) == 1
        return self.inner

    async def aget_tuple(self, config):
        return self._inner().get_tuple(config)

    async def alist(self, config, **options):
        for found in self._inner().list(config, **options):
            yield found

    async def aput(self, *arguments):
        return self._inner().put(*arguments)

    async def aput_writes(self, *arguments):
        self._inner().put_writes(*arguments)

    async def adelete_thread(self, thread_id):
        self._inner().delete_thread(thread_id)


class FewFiltersSaver(InMemorySaver):
    """Lists as Redis's saver does: by a few keys only, and without heeding `before`."""

    def list(self, config, *, filter=None, before=None, limit=None):
        for key in filter.keys() - {"source", "step", "thread_id", "run_id"}:
            raise ValueError(f"Unsupported filter key: {key}")
        yield from super().list(config, filter=filter, limit=limit)
