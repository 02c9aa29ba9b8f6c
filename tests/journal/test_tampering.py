"""Each tampered store here names `os.mkdir`, with a folder in the test's own."""

import contextlib
import dataclasses
import enum
import json
import os
import pickle
import re
import sqlite3
import sys
import uuid
from collections import deque, namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import ormsgpack
import pytest
from langchain_core.documents import Document
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel, SecretStr
from typer.testing import CliRunner

from tests.support.stores import Backwards, sql
from troupeflow import Function, StoreError
from troupeflow.cli.app import app

FLOW = Function(str.upper)
COLUMNS = {"checkpoints": "checkpoint", "writes": "value"}


def naming(code, *fields):
    return ormsgpack.Ext(code, ormsgpack.packb(fields))


def calls_of_mkdir(folder):
    call = naming(0, "os", "mkdir", folder)
    return {
        "one argument": call,
        "arguments": naming(1, "os", "mkdir", [folder]),
        "keywords": naming(2, "os", "mkdir", {"path": folder}),
        "as a model": naming(5, "os", "mkdir", {"path": folder}, "model_validate_json"),
        "inside a set": naming(0, "builtins", "set", [call]),
        "inside a snapshot": ormsgpack.Ext(7, ormsgpack.packb([call])),
        "under a built name": naming(0, naming(3, "a", "b", "os", "c"), "mkdir", folder),
    }


@pytest.fixture
def made(tmp_path):
    yield str(tmp_path / "made")
    assert not (tmp_path / "made").exists()


def tamper(path, table, value, kind="msgpack"):
    blob = value if isinstance(value, bytes) else ormsgpack.packb(value)
    sql(path, f"UPDATE {table} SET type = ?, {COLUMNS[table]} = ?", kind, blob)


@pytest.mark.parametrize("table", COLUMNS)
def test_reading_a_run_calls_nothing(table, made, tmp_path):
    FLOW.run("go", checkpointer=(path := str(tmp_path / "runs.db")), run_id="r")
    for call in calls_of_mkdir(made).values():
        tamper(path, table, call)
        with pytest.raises(StoreError, match=r"run 'r' .* names code"):
            FLOW.load("r", checkpointer=path)
    for command in [["show", "r"], ["runs"]][: 1 + (table == "checkpoints")]:
        ended = CliRunner().invoke(app, [*command, "--checkpointer", path])
        assert ended.exit_code == 1 and "names code" in ended.stderr
    assert CliRunner().invoke(app, ["delete", "r", "--checkpointer", path]).exit_code == 0
    assert sql(path, "SELECT * FROM checkpoints") == []


def test_reading_a_run_from_postgresql_calls_nothing(postgres_url, made):
    FLOW.run("go", checkpointer=postgres_url, run_id="r")
    sql(postgres_url, "UPDATE checkpoint_writes SET blob = %s", ormsgpack.packb(naming(0, "os", "mkdir", made)))
    with pytest.raises(StoreError, match="names code"):
        FLOW.load("r", checkpointer=postgres_url)


class Mkdir:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize("table", COLUMNS)
@pytest.mark.parametrize("kind", ["msgpack", "msgpack+backwards", "pickle", "json"])
def test_reading_a_run_from_the_users_own_saver_calls_nothing(kind, table, made, tmp_path):
    packed = ormsgpack.packb(naming(0, "os", "mkdir", made))
    blob = {
        "msgpack": packed,
        "msgpack+backwards": packed[::-1],
        "pickle": pickle.dumps(Mkdir(made)),
        "json": json.dumps({"lc": 2, "type": "constructor", "id": ["os", "mkdir"], "args": [made]}).encode(),
    }[kind]
    serde = EncryptedSerializer(Backwards(), JsonPlusSerializer(pickle_fallback=True, allowed_json_modules=True))
    with contextlib.closing(sqlite3.connect(path := tmp_path / "own.db", check_same_thread=False)) as connection:
        FLOW.run("go", checkpointer=(saver := SqliteSaver(connection, serde=serde)), run_id="r")
        tamper(path, table, blob, kind)
        with pytest.raises(StoreError, match="names code"):
            FLOW.load("r", checkpointer=saver)
    assert saver.serde is serde
    serde.loads_typed((kind, blob))  # The saver by itself would have called it.
    os.rmdir(made)


@pytest.mark.parametrize("table", COLUMNS)
def test_reading_a_compiled_graphs_file_calls_nothing(table, made, tmp_path):
    graph, config = FLOW.compile(path := tmp_path / "runs.db"), {"configurable": {"thread_id": "1"}}
    graph.invoke({"task": "go"}, config)
    for call in calls_of_mkdir(made).values():
        tamper(path, table, call)
        with pytest.raises(StoreError):
            list(graph.get_state_history(config))


def test_a_compiled_graphs_file_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "never_imported.py").write_text("class Note: ...")
    monkeypatch.syspath_prepend(tmp_path)
    graph, config = FLOW.compile(path := tmp_path / "runs.db"), {"configurable": {"thread_id": "1"}}
    graph.invoke({"task": "go"}, config)
    tamper(path, "checkpoints", naming(2, "never_imported", "Note", {}))
    with pytest.raises(StoreError, match=r"never_imported\.Note.*import it first"):
        graph.get_state(config)
    assert "never_imported" not in sys.modules


class Price(BaseModel):
    yuan: int


@dataclasses.dataclass
class Stay:
    nights: int


class Colour(enum.Enum):
    RED = "red"


Point = namedtuple("Point", "x y")


def test_a_compiled_graphs_typed_state_comes_back_typed(checkpointer):
    things = [Price(yuan=1), Stay(2), Colour.RED, Point(1, 2), {1}, deque([2]), Decimal("1.5"), uuid.uuid4()]
    things += [datetime.now(UTC), date.today(), ZoneInfo("UTC"), Path("a/b"), re.compile("a+")]
    things += [SecretStr("s"), Document("text")]
    graph, config = FLOW.compile(checkpointer), {"configurable": {"thread_id": "1"}}
    saver = graph.checkpointer
    graph.invoke({"task": "go"}, config)
    place = graph.get_state(config).config
    saver.put_writes(place, [("things", things)], "edit")
    [(_, _, read)] = saver.get_tuple(place).pending_writes
    assert read == things and list(map(type, read)) == list(map(type, things))
