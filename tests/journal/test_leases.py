"""One driver a run, through outages, forks of the process and takeovers."""

import asyncio
import contextlib
import os
import shutil
import sqlite3

import pytest

from tests.support.steps import noted
from tests.support.stores import python, sql
from troupeflow import Budget, Function, RunBusy, Sequential, StoreError
from troupeflow.journal import sqlite
from troupeflow.journal.opening import open_store

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")


def as_another_process(checkpointer):
    """A store with a connection and leases of its own."""
    store = open_store(checkpointer)
    return type(store)(checkpointer if str(checkpointer).startswith("postgresql://") else store._path)


@contextlib.contextmanager
def refusing_connections(postgres_url):
    server, _, name = postgres_url.rpartition("/")
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(f"{server}/postgres", "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", name)
    yield
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_a_served_run_is_paused_and_resumable_after_postgresql_was_down_in_mid_step(postgres_url, caplog):
    from tests.support.serving import eventually, serving
    from troupeflow.serving import create_app

    calls, outage = [], contextlib.ExitStack()

    def b(value):
        if calls == ["a", "b"]:
            outage.enter_context(refusing_connections(postgres_url))
        return value

    flow = Sequential([noted("a", calls), noted("b", calls, b)])
    with serving(create_app(flow, checkpointer=postgres_url)) as client:
        with outage:
            run_id = client.begin()
            eventually(lambda: "stopped" in caplog.text)
            assert client.get(f"/runs/{run_id}").status_code == 503
        assert client.run(run_id)["status"] == client.get("/runs").json()["runs"][0]["status"] == "paused"
        client.post(f"/runs/{run_id}/resume").raise_for_status()
        assert (client.wait(run_id)["output"], calls) == ("a(x)", ["a", "b", "b"])


@pytest.mark.parametrize("trouble", ["locked", "full"])
def test_others_can_take_a_run_whose_living_driver_could_not_write(trouble, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    store, calls = open_store(path := tmp_path / "runs.db"), []
    with contextlib.closing(sqlite3.connect(path, check_same_thread=False)) as other:

        def b(_):
            if calls == ["a", "b"] and trouble == "locked":
                other.execute("BEGIN IMMEDIATE")
            elif calls == ["a", "b"]:
                store.wait_for(store.saver.conn.execute, "PRAGMA max_page_count = 1")
            return "x" * 50_000

        flow = Sequential([noted("a", calls), noted("b", calls, b)])
        with pytest.raises(StoreError, match=trouble):
            flow.run("go", checkpointer=path, run_id="r")
    run = flow.load("r", checkpointer=as_another_process(path))
    assert (run.status, run.resume().status, calls) == ("paused", "done", ["a", "b", "b"])


@pytest.mark.skipif(os.name != "posix", reason="only there can an open file be deleted")
@pytest.mark.parametrize("loss", ["deleted", "replaced", "locks"])
def test_a_file_that_is_lost_in_mid_run_fails_the_run(loss, tmp_path):
    path = tmp_path / "runs.db"
    lose = {
        "deleted": path.unlink,
        "replaced": lambda: os.replace(shutil.copy(path, tmp_path / "copy"), path),
        "locks": lambda: shutil.rmtree(tmp_path / "runs.db-locks"),
    }[loss]
    run = Function(lambda _: lose()).start("go", checkpointer=path)
    with pytest.raises(StoreError, match="was deleted"):
        run.resume()
    assert run.status in ("ready", "paused")


@forks
@pytest.mark.slow
def test_a_forked_child_neither_ends_its_parents_lease_nor_keeps_it_alive(checkpointer):
    code = """
        import os, sys, threading, time
        from troupeflow import Function, Sequential
        started = threading.Event()
        def wait(_):
            started.set()
            time.sleep(120)
        early = Sequential([str.upper]).start("early", checkpointer=sys.argv[1])
        run = Function(wait).start("go", checkpointer=sys.argv[1], run_id="r")
        threading.Thread(target=run.resume, daemon=True).start()
        started.wait()
        if os.fork() == 0:
            print(early.resume().output, flush=True)
            sys.exit()
        os.wait()
        if os.fork() == 0:  # As a process pool's worker, it outlives its parent.
            print("forked", flush=True)
            sys.stdin.read()
            os._exit(0)
        early.refresh()
        time.sleep(120)
        """
    with python(code, checkpointer) as driver:
        try:
            assert [driver.stdout.readline(), driver.stdout.readline()] == ["EARLY\n", "forked\n"]
            run = Function(str, name="wait").load("r", checkpointer=checkpointer)
            with pytest.raises(RunBusy):
                run.resume()
        finally:
            driver.kill()
            driver.wait()
        assert run.resume().output == "go"
        assert [head.status for head in open_store(checkpointer).heads()] == ["done", "done"]


async def test_a_takeover_stops_the_holders_writes_to_that_run_alone(postgres_url):
    started, go_on = asyncio.Semaphore(0), asyncio.Event()

    async def wait(_):
        started.release()
        await go_on.wait()
        return "the holder's"

    holder, successor = Function(wait), Function(lambda _: "the successor's", name="wait")
    held = [asyncio.create_task(holder.arun("go", checkpointer=postgres_url, run_id=name)) for name in "ab"]
    for _ in held:
        await started.acquire()
    run = await successor.aload("a", checkpointer=as_another_process(postgres_url))
    async with run._journal.lease(force=True):
        pass
    go_on.set()
    with pytest.raises(StoreError, match="took the run over"):
        await held[0]
    assert (await held[1]).output == "the holder's"
    assert (await run.aresume()).output == (await holder.aload("a", checkpointer=postgres_url)).output
    assert run.output == "the successor's"


@pytest.mark.slow
def test_six_processes_share_one_batch(checkpointer, tmp_path):
    code = """
        import sys, time
        from troupeflow import Function
        def work(n):
            with open(sys.argv[2], "a") as notes:
                print(n, file=notes)
            time.sleep(0.05)
            return n * 2
        print(flush=True)
        input()
        runs = Function(work).batch(range(30), ids=list(map(str, range(30))), checkpointer=sys.argv[1], progress=False)
        print([run.output for run in runs])
        """
    processes = [python(code, checkpointer, tmp_path / "notes") for _ in range(6)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in processes] == [f"{list(range(0, 60, 2))}\n"] * 6
    assert sorted(map(int, (tmp_path / "notes").read_text().split())) == list(range(30))


async def test_batches_that_start_together_share_their_runs(checkpointer):
    flow, ids = noted("a", calls := []), list("uvwxyz")
    stores = [as_another_process(checkpointer) for _ in range(3)]
    batches = await asyncio.gather(*(flow.abatch(ids, ids=ids, checkpointer=it, progress=False) for it in stores))
    assert [[run.output for run in runs] for runs in batches] == [[f"a({task})" for task in ids]] * 3
    assert len(calls) == len(ids)


def test_a_batch_does_not_try_again_what_has_failed_in_another_since_it_began(checkpointer):
    def fail(task):
        calls.append(task)
        raise ValueError(task)

    def as_before_the_other_began(run_ids):
        del late.used_ids
        return []

    calls, ids, late = [], ["u", "v"], as_another_process(checkpointer)
    Function(fail).batch(ids, ids=ids, checkpointer=checkpointer)
    late.used_ids = as_before_the_other_began
    runs = Function(fail).batch(ids, ids=ids, checkpointer=late)
    assert (sorted(calls), [run.status for run in runs]) == (ids, ["failed", "failed"])


async def test_a_batch_does_not_try_again_what_fails_in_another_just_before_it_takes_the_run(checkpointer):
    def fail(task):
        calls.append(task)
        raise ValueError(task)

    def take_after_the_other(name, *rest):
        if name.endswith("the run") and not calls:
            flow.batch(["u", "v"], ids=["the run", "other"], checkpointer=checkpointer)
        take(name, *rest)

    calls, flow, slow = [], Function(fail), as_another_process(checkpointer)
    await flow.astart("u", run_id="the run", checkpointer=checkpointer)
    take, slow.take = slow.take, take_after_the_other
    [run] = await flow.abatch(["u"], ids=["the run"], checkpointer=slow)
    assert (sorted(calls), run.status) == (["u", "v"], "failed")


async def test_a_batch_that_joins_another_warns_that_they_do_not_share_the_budget(tmp_path):
    async def work(task):
        has_begun.set()
        await (may_end.wait() if task == "a" else asyncio.sleep(0, may_end.set()))

    def batch():
        how = {"checkpointer": as_another_process(tmp_path / "runs.db"), "budget": Budget(calls=3), "max_parallel": 1}
        return Function(work).abatch(["a", "b"], ids=["a", "b"], **how)

    has_begun, may_end = asyncio.Event(), asyncio.Event()
    first = asyncio.create_task(batch())
    await has_begun.wait()
    with pytest.warns(UserWarning, match="only its own spending"):
        await asyncio.gather(first, batch())


async def test_a_batch_that_joins_another_leaves_its_failures_and_a_later_one_tries_them_again(checkpointer):
    async def work(task):
        calls.append(task)
        if task == "bad":
            raise ValueError(task)
        if task == "slow":
            has_failed.set()
            await has_joined.wait()
        has_joined.set()
        return task

    def batch():
        return Function(work).abatch(ids, ids=ids, checkpointer=as_another_process(checkpointer), max_parallel=1)

    calls, ids, has_failed, has_joined = [], ["bad", "slow", "last"], asyncio.Event(), asyncio.Event()
    first = asyncio.create_task(batch())
    await has_failed.wait()
    for runs in await asyncio.gather(first, batch()):
        assert [run.status for run in runs] == ["failed", "done", "done"]
    assert calls == ids
    await batch()
    assert calls == [*ids, "bad"]
