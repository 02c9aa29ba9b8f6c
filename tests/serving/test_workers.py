"""Real worker processes, on a real Temporal server and PostgreSQL."""

import contextlib
import signal
import time

import pytest

from tests.support import gated_flow
from tests.support.serving import GATED_FLOW, command, eventually, notes
from tests.support.stores import sql
from troupeflow import Budget, UsageError
from troupeflow.journal.background import blocking
from troupeflow.journal.opening import open_store


@pytest.fixture
def start(tmp_path, postgres_url, temporal_address):
    shared = [GATED_FLOW, "--checkpointer", postgres_url, "--temporal", temporal_address]
    with contextlib.ExitStack() as processes:
        yield lambda name, *more, **env: processes.enter_context(command(tmp_path, name, *shared, *more, **env))


def steps(folder, task="x"):
    return [step for each, step, _ in notes(folder) if each == task]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda stop: stop.name)
def test_another_worker_goes_on_and_repeats_only_what_was_in_flight(start, tmp_path, stop):
    workers = {worker.pid: worker for worker in (start("worker"), start("worker"))}
    client = start("serve").client
    run_id = client.begin()
    eventually(lambda: steps(tmp_path) == ["a", "b"])
    first = workers[notes(tmp_path)[-1][2]]
    first.send_signal(stop)
    eventually(lambda: steps(tmp_path) == ["a", "b", "b"], 40)
    (tmp_path / "go").touch()
    events = client.events(run_id)
    assert events[-1]["value"] == "c(b(a(x)))" and notes(tmp_path)[-1][2] != first.pid
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    if stop == signal.SIGSTOP:
        first.send_signal(signal.SIGCONT)
        time.sleep(4)  # Long enough for it to finish its step, and to try to store that.
        assert start("serve").client.events(run_id) == events
    assert steps(tmp_path) == ["a", "b", "b", "c"]


async def attempt_at(run_id, postgres_url, temporal_address):
    from troupeflow.runs.temporal import Workers

    workers = await Workers.connect(temporal_address, open_store(postgres_url), "gated")
    described = await workers.client.get_workflow_handle(f"{workers.queue}/{run_id}").describe()
    return described.raw_description.pending_activities[0].attempt


@pytest.mark.slow
def test_a_hand_over_uses_up_no_try_and_undoes_no_pause(start, tmp_path, postgres_url, temporal_address):
    first, client = start("worker"), start("serve").client
    run_id = client.begin()
    eventually(lambda: steps(tmp_path) == ["a", "b"])
    second = start("worker")
    first.terminate()
    eventually(lambda: steps(tmp_path) == ["a", "b", "b"])
    assert blocking(attempt_at(run_id, postgres_url, temporal_address)) == 1

    start("worker")
    client.post(f"/runs/{run_id}/pause").raise_for_status()
    second.terminate()
    client.wait(run_id, "paused")
    time.sleep(3)  # Long enough for the third worker to have taken it.
    assert (client.run(run_id)["status"], steps(tmp_path)) == ("paused", ["a", "b", "b"])


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_new_server_undoes_no_pause_that_a_worker_never_heard_of(start, tmp_path, stop):
    worker, client = start("worker"), start("serve").client
    run_id = client.begin()
    eventually(lambda: steps(tmp_path) == ["a", "b"])
    client.post(f"/runs/{run_id}/pause").raise_for_status()
    worker.send_signal(stop)
    start("worker")
    time.sleep(9 if stop == signal.SIGKILL else 2)  # Until the job has ended.
    start("serve").client.run(run_id)
    time.sleep(2)
    assert (client.run(run_id)["status"], steps(tmp_path)) == ("paused", ["a", "b"])
    (tmp_path / "go").touch()
    client.post(f"/runs/{run_id}/resume").raise_for_status()
    client.wait(run_id, "done")


@pytest.mark.slow
def test_a_pause_holds_that_came_while_there_was_no_worker(start, tmp_path):
    worker, client = start("worker"), start("serve").client
    run_ids = [client.begin() for _ in range(4)]
    eventually(lambda: steps(tmp_path).count("b") == 4)
    worker.kill()
    time.sleep(9)  # Until the second tries are in the queue, where the next worker finds them before the pauses.
    for run_id in run_ids:
        client.post(f"/runs/{run_id}/pause").raise_for_status()
    (tmp_path / "go").touch()
    for name in "worker", "serve":
        start(name)
        time.sleep(4)
        assert [client.run(run_id)["status"] for run_id in run_ids] == ["paused"] * 4
    assert len(steps(tmp_path)) == 8
    client.post(f"/runs/{run_ids[0]}/resume").raise_for_status()
    client.wait(run_ids[0], "done")


@pytest.mark.slow
def test_a_worker_that_lost_its_connection_takes_its_runs_back_and_repeats_nothing(start, tmp_path, postgres_url):
    start("worker")
    client = start("serve").client
    run_id = client.begin()
    eventually(lambda: steps(tmp_path) == ["a", "b"])
    time.sleep(0.5)  # Until the step's start is stored.
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    sql(postgres_url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    client.wait(run_id, "running")
    (tmp_path / "go").touch()
    client.wait(run_id, "done")
    assert steps(tmp_path) == ["a", "b", "c"]


@pytest.mark.slow
def test_a_job_waits_for_a_run_that_is_still_held(start, tmp_path, postgres_url):
    (tmp_path / "go").touch()
    client, store = start("serve").client, open_store(postgres_url)
    run_id = client.begin()
    store.wait_for(store.take, run_id, store)
    start("worker")
    time.sleep(6)  # Longer than a second try would look.
    store.wait_for(store.release, run_id, store)
    client.wait(run_id, "done")


@pytest.mark.slow
def test_any_server_follows_cancels_and_answers_and_a_paused_run_holds_no_worker(start, tmp_path):
    start("worker", "--max-running", 1, ASK_BEFORE="c")
    one, other = start("serve", ASK_BEFORE="c").client, start("serve", ASK_BEFORE="c").client
    run_id = one.begin()
    eventually(lambda: steps(tmp_path) == ["a", "b"])
    with one.socket(run_id) as socket:
        assert other.post(f"/runs/{run_id}/cancel").json()["status"] == "cancelled"
        assert "run_cancelled" in list(socket)[-1]
    (tmp_path / "go").touch()
    other.post(f"/runs/{run_id}/resume").raise_for_status()
    [question] = one.wait(run_id, "paused")["pending"]

    second = other.begin("second", start=False)
    assert list(other.post(f"/runs/{second}/step").json()["workspace"]) == ["a"]

    one.post(f"/runs/{run_id}/resume", json={"answers": {question["id"]: {"action": "approve"}}}).raise_for_status()
    assert other.events(run_id)[-1]["value"] == "c(b(a(x)))"


def test_a_batch_is_done_by_the_workers(start, tmp_path, postgres_url, temporal_address):
    (tmp_path / "go").touch()
    worker = start("worker")
    on_workers = {"checkpointer": postgres_url, "temporal": temporal_address, "ids": ["1", "2", "3"]}
    for _ in range(2):
        assert [run.output for run in gated_flow.flow.batch(list("xyz"), **on_workers)] == [
            f"c(b(a({t})))" for t in "xyz"
        ]
    assert [pid for *_, pid in notes(tmp_path)] == [worker.pid] * 9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "PostgreSQL"),
        ({"temporal": "localhost"}, "HOST:PORT"),
        ({"budget": Budget(calls=1)}, "budget"),
        ({"deps": 1}, "deps"),
    ],
)
def test_what_workers_cannot_do_is_refused_before_anything_is_stored(options, cause):
    pytest.importorskip("temporalio")
    with pytest.raises(UsageError, match=cause):
        gated_flow.flow.batch(["x"], **{"temporal": "127.0.0.1:1"} | options)
