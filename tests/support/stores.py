"""Ways into a store from outside, and checkpointers of kinds that users bring."""

import contextlib
import sqlite3
import subprocess
import sys
import textwrap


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
