import asyncio
import hashlib
import itertools
import os
import random
import sqlite3
import threading
import time
import traceback
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import BaseModel

from tests.support.steps import fails, fails_at_first, noted
from tests.support.stores import python, sql
from troupeflow import (
    Agent,
    Function,
    Pipeline,
    RunBusy,
    RunFailed,
    RunNotFound,
    Sequential,
    StoreError,
    UsageError,
)
from troupeflow.journal.opening import open_store
from troupeflow.journal.packing import Packer
from troupeflow.testing import FunctionModel

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and users")


class Price(BaseModel):
    amount: int


def test_a_failed_run_is_loaded_whole_and_resumed_with_typed_values(checkpointer):
    calls = []
    flow = Sequential([noted("a", calls, lambda _: {"p": [Price(amount=3)]}), noted("b", calls, fails_at_first())])
    with pytest.raises(RunFailed) as caught:
        flow.run("任务\0", checkpointer=checkpointer, run_id="第 1/2 个")
    run = flow.load("第 1/2 个", checkpointer=checkpointer)
    assert (run.status, run.task, run.events) == ("failed", "任务\0", caught.value.run.events)
    assert str(run.error) == "step 'b': RuntimeError: not yet"
    assert run.workspace["a"].value == {"p": [Price(amount=3)]}
    assert (run.resume().output, calls) == ("ok", ["a", "b", "b"])
    assert caught.value.run.resume().output == "ok"
    assert calls == ["a", "b", "b"]


def test_ids_are_checked_and_runs_are_listed_and_deleted(checkpointer):
    flow = Function(str)
    for name in "abc":
        flow.run(name, checkpointer=checkpointer, run_id=name)
    with pytest.raises(UsageError, match="is used"):
        flow.run("again", checkpointer=checkpointer, run_id="a")
    store = open_store(checkpointer)
    first = store.heads(2)
    assert [(head.run_id, head.status) for head in first] == [("c", "done"), ("b", "done")]
    assert [head.run_id for head in store.heads(2, first[-1].cursor)] == ["a"]
    store.delete("b")
    with pytest.raises(RunNotFound):
        flow.load("b", checkpointer=checkpointer)
    assert flow.load("a", checkpointer=checkpointer).output == "a"


@pytest.mark.slow
def test_a_live_driver_elsewhere_keeps_its_run_and_a_dead_one_gives_it_up_at_once(checkpointer):
    other = python(
        """
        import sys, time
        from troupeflow import Function, Sequential
        def wait(value):
            print("waiting", flush=True)
            time.sleep(120)
        Sequential([str.upper, wait]).run("go", checkpointer=sys.argv[1], run_id="r")
        """,
        checkpointer,
    )
    with other:
        try:
            assert other.stdout.readline() == "waiting\n"
            flow = Sequential([Function(fails(), name="upper"), Function(str, name="wait")])
            run = flow.load("r", checkpointer=checkpointer)
            assert (run.status, run.workspace["upper"].value) == ("running", "GO")
            for action in (run.resume, run.step, run.cancel, lambda: open_store(checkpointer).delete("r")):
                with pytest.raises(RunBusy):
                    action()
        finally:
            other.kill()
    assert run.resume().output == "GO"


async def test_a_second_driver_in_this_process_is_refused(checkpointer):
    started, go_on = asyncio.Event(), asyncio.Event()

    async def wait(_):
        started.set()
        await go_on.wait()

    flow = Function(wait)
    first = asyncio.create_task(flow.arun("go", checkpointer=checkpointer, run_id="r"))
    await started.wait()
    with pytest.raises(RunBusy):
        await (await flow.aload("r", checkpointer=checkpointer)).aresume()
    go_on.set()
    assert (await first).status == "done"


@pytest.mark.slow
def test_several_processes_share_a_fresh_store(checkpointer):
    code = """
        import sys
        from troupeflow import Sequential
        print(flush=True)
        input()
        print(sum(Sequential([abs, abs]).run(-n, checkpointer=sys.argv[1]).output for n in range(10)))
        """
    processes = [python(code, checkpointer) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in processes] == ["45\n", "45\n"]
    assert [head.status for head in open_store(checkpointer).heads()] == ["done"] * 20


@pytest.mark.parametrize("meanwhile", ["nothing", "written", "held", "taken over"])
def test_a_driver_that_lost_its_connection_goes_on_unless_another_has_had_the_run(postgres_url, meanwhile):
    calls, same_place = [], f"{postgres_url}?application_name=other"
    other, start_is_stored = open_store(same_place), threading.Event()

    def watcher(event):
        if (event.type, event.step) == ("step_started", "cut"):
            start_is_stored.set()

    def cut(value):
        if "cut" not in calls:
            # A write that came after the cut would take the lease back before the other could have the run.
            assert start_is_stored.wait(60)
            ours = "datname = current_database() AND application_name = 'troupeflow'"
            sql(postgres_url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {ours}")
            if meanwhile == "written":
                flow.load("r", checkpointer=same_place).cancel()
            elif meanwhile == "held":
                other.wait_for(other.take, "r", cut)
            elif meanwhile == "taken over":
                sql(postgres_url, "INSERT INTO troupeflow_takeovers VALUES ('r', 1)")
        calls.append("cut")
        return value

    flow = Sequential([noted("a", calls), cut, noted("b", calls)])
    run = flow.start("go", checkpointer=postgres_url, run_id="r")
    run.watch(watcher)
    if meanwhile != "nothing":
        with pytest.raises(StoreError, match="connection"):
            run.resume()
        assert calls == ["a", "cut"]
        other.wait_for(other.release, "r", cut)
    assert run.resume().output == flow.load("r", checkpointer=same_place).output == "b(a(go))"
    assert calls.count("cut") == (1 if meanwhile == "nothing" else 2)


@pytest.mark.parametrize("has_arrived", [False, True])
def test_a_run_goes_on_whichever_statement_its_connection_breaks_in(postgres_url, has_arrived, monkeypatch):
    import psycopg

    def execute(cursor, query, *args, **kwargs):
        if next(statements) != broken:
            return real(cursor, query, *args, **kwargs)
        if has_arrived:
            real(cursor, query, *args, **kwargs)
        cursor.connection.close()
        raise psycopg.OperationalError("the connection was cut")

    real = psycopg.Cursor.execute
    for broken in itertools.count():
        flow, statements = Sequential([noted("a", calls := []), noted("b", calls)]), itertools.count()
        run = flow.start("go", checkpointer=postgres_url)
        with monkeypatch.context() as patch:
            patch.setattr(psycopg.Cursor, "execute", execute)
            run.resume()
        assert (flow.load(run.id, checkpointer=postgres_url).output, calls) == ("b(a(go))", ["a", "b"])
        if next(statements) <= broken:
            break


def test_a_role_that_may_not_create_tables_uses_those_that_exist(postgres_url):
    flow, limited = Function(str.upper), f"{postgres_url}?options=-crole%3Dpg_read_all_data"
    sql(postgres_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(StoreError, match="permission denied"):
        flow.load("a", checkpointer=limited)
    flow.run("go", checkpointer=postgres_url, run_id="a")
    assert flow.load("a", checkpointer=limited).output == "GO"


def test_a_step_may_take_longer_than_the_servers_limit_on_idle_sessions(postgres_url):
    url = f"{postgres_url}?options=-cidle_session_timeout%3D500"
    assert Function(lambda _: time.sleep(0.8)).run("go", checkpointer=url).status == "done"


async def test_any_langgraph_checkpointer_will_do(tmp_path):
    flow = Sequential([str.upper] * 40)
    with SqliteSaver.from_conn_string(":memory:") as blocking_only:
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "async.db")) as loop_bound:
            for saver in (InMemorySaver(), blocking_only, loop_bound):
                run = await flow.arun("go", checkpointer=saver)
                assert (await flow.aload(run.id, checkpointer=saver)).events == run.events
            with pytest.raises(UsageError, match="would block"):
                flow.run("go", checkpointer=loop_bound)


def test_a_newer_format_is_refused(checkpointer):
    Function(str).run("go", checkpointer=checkpointer, run_id="r")
    store = open_store(checkpointer)
    store.put_head(store.head("r").model_copy(update={"format": 3}))
    with pytest.raises(StoreError, match=r"format 3.*Upgrade troupeflow"):
        Function(str).load("r", checkpointer=checkpointer)


@pytest.mark.parametrize("content", [b"x", b"my notes\n", b"my notes\n" * 500])
def test_a_file_that_is_no_database_is_refused_and_left_alone(content, tmp_path):
    (notes := tmp_path / "notes.txt").write_bytes(content)
    with pytest.raises(StoreError, match="not a database"):
        Function(str).run("go", checkpointer=notes)
    assert (notes.read_bytes(), os.listdir(tmp_path)) == (content, ["notes.txt"])


@pytest.mark.parametrize("place", ["", "mysql://user:hunter2@host/db", 3, ":memory:"])
def test_what_is_no_checkpointer_is_refused(place):
    with pytest.raises(UsageError, match="not a place") as caught:
        Function(str).run("go", checkpointer=place)
    assert "hunter2" not in str(caught.value)


def test_loading_from_a_missing_file_makes_none(tmp_path):
    with pytest.raises(RunNotFound, match="does not exist"):
        Function(str).load("r", checkpointer=tmp_path / "typo.db")
    assert os.listdir(tmp_path) == []


@posix
@pytest.mark.slow
def test_a_read_only_folder_and_a_full_disk_give_clear_errors_and_damage_nothing(tmp_path):
    code = """
        import os, resource, signal, sys
        from troupeflow import Function, Sequential, StoreError
        os.chdir(sys.argv[1])
        calls = []
        def big(n):
            calls.append(1)
            return os.urandom(20_000).hex()
        run = Sequential([Function(big, compensate=print)] * 30).start("go", checkpointer="runs.db")
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, -1))
        try:
            run.resume()
        except StoreError as error:
            print(error, run.status, 0 < len(run.workspace) < 30)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        print(run.resume().status, len(calls))
        os.mkdir("locked", 0o555)
        if os.geteuid() == 0:
            os.seteuid(65534)
        try:
            Function(str).run("go", checkpointer="locked/runs.db")
        except StoreError as error:
            print(error)
        """
    full, resumed, read_only = python(code, tmp_path).communicate()[0].splitlines()
    assert full.startswith("cannot use")
    assert full.endswith("on a disk with room. paused True")
    assert resumed == "done 31"
    assert "a folder that can be written to" in read_only
    assert sqlite3.connect(tmp_path / "runs.db").execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_secrets_and_deps_never_reach_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "sk-very-secret-1")
    leak = Function(fails("bad key sk-very-secret-1 for postgresql://me:hunter2@db/x"), retries=1)
    with pytest.raises(RunFailed, match=r"bad key \*\*\*"):
        leak.run("go", checkpointer=tmp_path / "runs.db", deps={"token": "my-deps-token"})
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())
    assert b"bad key" in stored
    assert not any(secret in stored for secret in (b"very-secret", b"hunter2", b"my-deps-token"))


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def four_kb(text):
    return hashlib.shake_256(str(text).encode()).hexdigest(2000)


def chain(kind, count):
    if kind == "agents":
        return Sequential(
            [Agent("a", "Go on.", model=FunctionModel(lambda messages: four_kb(messages[-1].text)))] * count
        )
    flow = Pipeline()
    for n in range(count):
        flow.add(f"s{n}", four_kb, needs=[f"s{n - 1}"] * bool(n))
    return flow


@pytest.mark.parametrize(
    ("kind", "stepped"),
    [("agents", False), *(pytest.param(kind, True, marks=pytest.mark.slow) for kind in ("agents", "functions"))],
)
def test_300_steps_of_4_kb_take_at_most_four_times_their_payload(kind, stepped, tmp_path):
    run = chain(kind, 300).start("go", checkpointer=tmp_path / "runs.db")
    while run.status != "done":
        run.step() if stepped else run.resume()
    assert len(run.workspace) == 300
    assert size_of(tmp_path) <= 4 * 300 * 4000


def test_a_large_task_is_stored_once_though_it_is_in_every_prompt(tmp_path):
    task = "\n".join(four_kb(n) for n in range(250))
    flow = chain("agents", 30)
    flow.run(task, checkpointer=tmp_path / "runs.db", run_id="r")
    assert size_of(tmp_path) < 2 * len(task)
    assert task in flow.load("r", checkpointer=tmp_path / "runs.db").workspace["a#30"].messages[1].text


@pytest.mark.parametrize("seed", range(20))
def test_packed_records_read_back_the_same(seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices('ab"\\\n\u2028中', k=rng.randint(0, 400))) for _ in range(5)]
    records = []
    for _ in range(60):
        text = rng.choice(texts)
        texts.append(rng.choice([text[rng.randint(0, 50) :], text + rng.choice(texts)])[:3000])
        records.append({"type": "entry", "input": rng.choice([text, [text], {"k": text}]), "value": texts[-1]})
    writer, reader = Packer(), Packer()
    for number, record in enumerate(records):
        line = writer.pack(record)
        assert "\n" not in line
        assert reader.unpack(line) == record
        if number == 30:
            writer, reader = reader, writer


def test_another_workflow_cannot_finish_a_stored_run(tmp_path):
    asking = Function(str.strip, name="careful", approve="before").run("x", checkpointer=tmp_path / "runs.db")
    with pytest.raises(UsageError, match="careful"):
        Function(str.upper).load(asking.id, checkpointer=tmp_path / "runs.db").resume()


@pytest.mark.parametrize(
    ("place", "remedy"),
    [
        *((f"me:50{sign}hunter2@db/runs", "write % as %25") for sign in "%/@ "),
        ("db/runs?password=50%hunter2", "write % as %25"),
        ("me:50%2Fhunter2@db/runs", "the server is up"),
        ("me:hunter2@[::1/runs", "IPv6"),
        pytest.param(f"me:{'hunter2' * 40}@[::1/runs", "IPv6", id="a long token"),
        ("db/runs?password=50&hunter2", "& as %26"),
        ("db/runs?password=50&hunter2=x", "& as %26"),
        ("db/runs?password=50 hunter2", "a space as %20"),
        ("me:hunter2@db/runs?sslmod=require", 'sslmod"'),
        ("db/runs?passwrd=hunter2", 'passwrd"'),
        ("db/runs?user=me&pwd=hunter2&port=1", r"user=me&pwd=\*\*\*&port=1"),
        ("db/runs?sslkey=hunter2", "the server is up"),
        ("db:5432/runs?user=me@corp&password=hunter2", "the server is up"),
    ],
)
def test_no_part_of_a_postgres_password_is_in_the_error(place, remedy, monkeypatch):
    psycopg = pytest.importorskip("psycopg")

    def refuse(host, **_):
        raise psycopg.OperationalError(f"failed to resolve host {host!r}")

    monkeypatch.setattr(psycopg, "connect", refuse)
    with pytest.raises(StoreError, match=remedy) as caught:
        Function(str.upper).run("go", checkpointer=f"postgresql://{place}")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "place",
    [
        "mysql://db/runs?pwd=hunter2",
        "host=db user=me passwrd=hunter2",
        "host=db user=me password = 'two hunter2'",
        pytest.param(f"postgresql+psycopg://me:{'hunter2' * 40}@db/runs", id="a long token"),
    ],
)
def test_no_password_is_in_the_error_for_another_kind_of_address(place):
    with pytest.raises(UsageError, match="not a place where runs are stored") as caught:
        Function(str.upper).run("go", checkpointer=place)
    assert "hunter2" not in str(caught.value)


def test_a_postgres_address_in_keywords_is_not_taken_for_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"password=\*\*\*.*postgresql:// URL"):
        Function(str.upper).run("go", checkpointer="host=db dbname=runs password=hunter2")
    assert not list(tmp_path.glob("host=*"))
    assert Function(str.upper).run("go", checkpointer="user=ann runs.db").output == "GO"
