"""Runs in checkpointers that users bring."""

import base64
import contextlib
import json
import sqlite3
import uuid

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.support.steps import noted
from tests.support.stores import AsyncOnlySaver, Backwards, FewFiltersSaver, sql
from troupeflow import Approve, Function, Sequential, StoreError, UsageError
from troupeflow.journal.background import blocking
from troupeflow.journal.journal import Journal
from troupeflow.journal.opening import open_store
from troupeflow.journal.store import Head

FLOW = Sequential([str.upper] * 40)


@contextlib.contextmanager
def own_saver(place, **options):
    if place.startswith("postgresql://"):
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(place) as plain:
            plain.setup()
            yield PostgresSaver(plain.conn, **options)
    else:
        with contextlib.closing(sqlite3.connect(place, check_same_thread=False)) as connection:
            yield SqliteSaver(connection, **options)


def stored(store, run_id, workflow="w", task="t", **fields):
    head = Head(run_id=run_id, workflow=workflow, task=task, created=0, **fields)
    blocking(Journal.create(head, store, [{"type": "created", "step": "", "task": task}]))
    return head


def test_an_encrypting_serializer_hides_the_task_the_recipe_and_what_would_give_them_away(checkpointer):
    with own_saver(checkpointer, serde=EncryptedSerializer(Backwards())) as saver:
        run = Function(str.strip, approve="before").run("private task", checkpointer=saver)
        assert run.resume({run.pending[0].id: Approve()}).fork().resume().output == "private task"
        store = open_store(saver)
        head = stored(store, "r", task="private", recipe={"docs": "private"}, task_key="private", thread="private")
        assert [found.recipe for found in store.heads_on_task(head)] == [{"docs": "private"}]
        assert [found.task for found in store.heads()] == ["private", "private task", "private task"]
    for (metadata,) in sql(checkpointer, "SELECT metadata FROM checkpoints"):
        metadata = metadata if isinstance(metadata, dict) else json.loads(metadata)
        assert "private" not in f"{metadata} {base64.b64decode(metadata.get('sealed', ['', ''])[1])}"
        assert "task_key" not in metadata
    with pytest.raises(StoreError, match="encrypted"):
        FLOW.load("r", checkpointer=checkpointer)


def test_a_run_in_a_users_saver_opens_by_its_path_too(checkpointer):
    with own_saver(checkpointer) as saver:
        run = FLOW.run("go", checkpointer=saver)
        assert FLOW.load(FLOW.run("on", checkpointer=checkpointer).id, checkpointer=saver).output == "ON"
    assert FLOW.load(run.id, checkpointer=checkpointer).events == run.events


def test_a_saver_with_async_methods_only_serves_blocking_calls():
    run = FLOW.run("go", checkpointer=(saver := AsyncOnlySaver()))
    assert FLOW.load(run.id, checkpointer=saver).events == run.events
    store = open_store(saver)
    assert [head.status for head in store.wait_for(store.heads)] == ["done"]
    store.wait_for(store.delete, run.id)
    assert store.wait_for(store.heads) == []


async def test_a_saver_with_async_methods_only_is_used_on_its_users_loop():
    await (saver := AsyncOnlySaver()).aget_tuple({"configurable": {"thread_id": "mine"}})
    run = await FLOW.arun("go", checkpointer=saver)
    assert (await FLOW.aload(run.id, checkpointer=saver)).output == "GO"


class ForgetfulSaver(InMemorySaver):
    def put(self, config, *rest):
        self.storage[config["configurable"]["thread_id"]][config["configurable"]["checkpoint_ns"]].clear()
        return super().put(config, *rest)


def test_a_shallow_saver_is_refused_before_the_run_starts():
    with pytest.raises(UsageError, match="only the newest checkpoint"):
        noted("a", calls := []).run("go", checkpointer=(saver := ForgetfulSaver()))
    assert calls == [] and list(saver.list(None)) == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_langgraphs_shallow_saver_is_refused(postgres_url):
    from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver

    with ShallowPostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        with pytest.raises(UsageError, match="only the newest checkpoint"):
            FLOW.run("go", checkpointer=saver)


@pytest.fixture(params=["sqlite", "postgres", InMemorySaver, FewFiltersSaver, AsyncOnlySaver, "encrypted"])
def store(request, tmp_path):
    places = {
        "sqlite": lambda: tmp_path / "runs.db",
        "postgres": lambda: request.getfixturevalue("postgres_url"),
        "encrypted": lambda: InMemorySaver(serde=EncryptedSerializer(Backwards())),
    }
    return open_store(places.get(request.param, request.param)())


def test_runs_are_found_by_task_parent_thread_and_status_in_any_saver(store):
    stored(store, "no key")
    on_task = stored(store, "first", task_key="k", thread="安\0")
    stored(store, "fork", task_key="k", parent="first", status="failed")
    stored(store, "begins alike", task_key="other", thread="安\0")
    stored(store, "no key, other task", task="u")
    for number in range(5):
        stored(store, f"other {number}", workflow="v", task_key="k", status="failed")

    def ids(heads):
        return [head.run_id for head in heads]

    assert ids(store.heads_on_task(on_task)) == ["fork", "first", "no key"]
    assert ids(store.heads_on_task(on_task, 1)) == ids(store.heads(parent="first")) == ["fork"]
    assert ids(store.heads(1, workflow="w", status="failed")) == ["fork"]
    [newest] = store.heads(1, thread="安\0")
    assert ids([newest, *store.heads(5, newest.cursor, thread="安\0")]) == ["begins alike", "first"]
    assert store.heads(thread="安") == [] and len(store.heads()) == 10


def test_text_that_a_serializer_would_mend_is_no_damage(store):
    stored(store, "r", task="half \ud83d", recipe={"docs": "\udce9\0"})
    assert blocking(Journal.open(store, "r")).ledger.creation["task"] == "half \ufffd"


def test_listing_passes_over_the_users_own_threads():
    saver = InMemorySaver()
    FLOW.compile(saver).invoke({"task": "go"}, {"configurable": {"thread_id": "1"}})
    mine = saver.get_tuple({"configurable": {"thread_id": "1"}})
    saver.put(mine.config, mine.checkpoint, {"user": uuid.uuid4()}, {})
    run = FLOW.run("go", checkpointer=saver)
    assert open_store(saver).heads(1)[0].run_id == run.id


def test_each_query_of_a_sqlite_file_walks_one_index(tmp_path):
    store, queries = open_store(tmp_path / "runs.db"), []
    store.saver.conn.set_trace_callback(queries.append)
    filters = {"age": {}, "task": {"task": "t", "task_key": ""}}
    filters |= {name: {"workflow": "w", name: "x"} for name in ("parent", "thread", "task_key", "status", "workflow")}
    for index, equal in filters.items():
        store.heads(5, "f", **equal)
        [(*_, plan)] = sql(tmp_path / "runs.db", f"EXPLAIN QUERY PLAN {queries[-1]}")
        assert f"USING INDEX troupeflow_by_{index} (" in plan
