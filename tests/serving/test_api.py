import asyncio
import contextlib
import gc
import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from tests.support.serving import eventually, serving
from tests.support.steps import fails_at_first, noted, plan, says
from troupeflow import Agent, Budget, Function, PlanExec, Sequential, UsageError
from troupeflow.journal.opening import open_store
from troupeflow.serving import create_app
from troupeflow.serving.executors.local import LocalExecutor
from troupeflow.state.errors import StoreError
from troupeflow.testing import FunctionModel


@pytest.fixture
def serve(tmp_path):
    return lambda flow, **options: serving(create_app(flow, checkpointer=tmp_path / "runs.db", **options))


@pytest.fixture
def gate():
    return threading.Event()


def waiting(gate, name="wait", entered=None):
    async def wait(value):
        if entered:
            entered.release()
        while not gate.is_set():
            await asyncio.sleep(0.005)
        return value

    return Function(wait, name=name)


def test_a_client_sees_a_plan_and_each_step_as_they_happen(serve, gate):
    flow = PlanExec(planner=says(plan("a", "b<a")), model=FunctionModel(lambda _: gate.wait(20) and "two words"))
    with serve(flow) as client, client.socket(run_id := client.begin("分析")) as socket:
        seen = []
        for event in map(json.loads, socket):
            seen.append(event)
            if (event["type"], event["step"]) == ("step_started", "a"):
                assert client.run(run_id)["status"] == "running"
                gate.set()
        run = client.run(run_id)
    stored = [(each["type"], each["step"]) for each in seen if each["type"] != "token" and each["step"] != "@plan"]
    assert stored == [
        ("run_started", None),
        ("plan_created", None),
        *[(kind, step) for step in "ab" for kind in ("step_started", "step_completed")],
        ("plan_completed", None),
        ("run_completed", None),
    ]
    of_b = [each.get("text") or each["type"] for each in seen if each["step"] == "b"]
    assert of_b == ["step_started", "two", " words", "step_completed"]
    assert (run["status"], run["output"], run["task"], run["usage"]["calls"]) == ("done", "two words", "分析", 3)
    assert run["plan"]["steps"][1]["needs"] == ["a"] and run["workspace"]["b"]["reads"] == ["a"]


def test_a_client_that_keeps_reconnecting_gets_each_event_once(serve):
    async def pause(value):
        await asyncio.sleep(0.004)
        return value

    chance, seen = random.Random(1), []
    with serve(Sequential([Function(pause, name=f"s{n}") for n in range(40)])) as client:
        run_id = client.begin()
        while not seen or seen[-1]["type"] != "run_completed":
            with client.socket(run_id, f"after={len(seen)}", max_queue=None) as socket:
                seen += [json.loads(message) for _, message in zip(range(chance.randint(1, 9)), socket, strict=False)]
        assert seen == client.events(run_id) and [event["seq"] for event in seen] == list(range(1, 83))
        assert client.events(run_id, "after=82") == client.events(run_id, "after=999") == []


def test_a_client_that_does_not_read_stalls_no_run_and_loses_nothing(serve, gate):
    steps = [Function(lambda _, n=n: random.Random(n).randbytes(200_000).hex(), name=f"s{n}") for n in range(40)]
    with serve(Sequential([waiting(gate), *steps, Function(len)])) as client:
        with client.socket(run_id := client.begin(), max_queue=1, compression=None) as socket:
            gate.set()
            eventually(lambda: client.get("/runs").json()["runs"][0]["status"] == "done")
            assert [json.loads(message)["seq"] for message in socket] == list(range(1, 87))
        assert client.run(run_id)["output"] == 400_000


def test_step_fork_and_resume(serve):
    calls = []
    with serve(Sequential([noted("a", calls), noted("b", calls)])) as client:
        run_id = client.begin(start=False)
        assert (client.run(run_id)["status"], calls) == ("ready", [])
        stepped = client.post(f"/runs/{run_id}/step").json()
        assert (stepped["status"], list(stepped["workspace"])) == ("paused", ["a"])
        fork = client.post(f"/runs/{run_id}/fork", json={"edits": {"a": "mine"}}).json()["id"]
        assert client.post(f"/runs/{run_id}/step").json()["output"] == "b(a(x))"
        client.post(f"/runs/{fork}/resume").raise_for_status()
        assert (client.wait(fork)["output"], calls) == ("b(mine)", ["a", "b", "b"])
        assert client.get(f"/runs/{fork}/report").text == "b(mine)"


class Price(BaseModel):
    euros: int


def test_a_question_keeps_the_socket_open_and_an_edit_keeps_its_type(serve):
    flow = Sequential([Function(lambda _: Price(euros=1), name="a", approve="after"), Function(lambda it: it.euros)])
    with serve(flow) as client, client.socket(run_id := client.begin()) as socket:
        [question] = client.wait(run_id, "paused")["pending"]

        def answer(value, to=question["id"]):
            return client.post(f"/runs/{run_id}/resume", json={"answers": {to: {"action": "edit", "value": value}}})

        assert (answer({"euros": 2}, to="other").status_code, answer({"euros": "many"}).status_code) == (422, 422)
        assert client.run(run_id)["pending"] == [question]
        answer({"euros": 2}).raise_for_status()
        assert json.loads(list(socket)[-1])["value"] == 2


def test_cancel_pause_and_a_failure_can_all_be_resumed(serve, gate):
    entered = threading.Semaphore(0)
    with serve(Sequential([waiting(gate, entered=entered), noted("flaky", [], fails_at_first())])) as client:
        run_id = client.begin()
        assert entered.acquire(timeout=30)
        assert client.post(f"/runs/{run_id}/resume").status_code == 409
        assert client.get(f"/runs/{run_id}/report").status_code == 409
        assert client.post(f"/runs/{run_id}/cancel").json()["status"] == "cancelled"
        assert client.events(run_id)[-1]["type"] == "run_cancelled"
        client.post(f"/runs/{run_id}/resume").raise_for_status()
        assert entered.acquire(timeout=30)
        client.post(f"/runs/{run_id}/pause").raise_for_status()
        gate.set()
        assert list(client.wait(run_id, "paused")["workspace"]) == ["wait"]
        client.post(f"/runs/{run_id}/resume").raise_for_status()
        assert "not yet" in client.wait(run_id, "failed")["error"]["cause"]
        client.post(f"/runs/{run_id}/resume").raise_for_status()
        assert client.events(run_id)[-1]["value"] == "ok"


def test_a_full_queue_refuses_and_stores_nothing(serve, gate):
    with serve(waiting(gate), max_running=1, max_queued=1) as client:
        first, second = client.begin(), client.begin()
        refused = client.post("/runs", json={"task": "x"})
        assert (refused.status_code, "queue" in refused.json()["detail"]) == (429, True)
        assert [(run["id"], run["queued"]) for run in client.get("/runs").json()["runs"]] == [
            (second, True),
            (first, False),
        ]
        gate.set()
        assert client.events(second)[-1]["type"] == "run_completed"


def test_a_sync_step_that_outlives_its_cancel_is_not_repeated_however_many_runs_come_between(serve, gate):
    threads = []

    def pay(_):
        threads.append(threading.current_thread())
        return gate.wait(20)

    with serve(Function(pay)) as client:
        run_id = client.begin()
        eventually(lambda: threads)
        client.post(f"/runs/{run_id}/cancel").raise_for_status()
        gate.set()
        threads[0].join()
        for _ in range(20):
            client.begin(start=False)
        gc.collect()
        client.post(f"/runs/{run_id}/resume").raise_for_status()
        assert (client.wait(run_id)["output"], len(threads)) == (True, 1)


class FullDisk(InMemorySaver):
    is_full, refused = False, 0

    def put(self, *arguments):
        return self._unless_full(super().put, arguments)

    def put_writes(self, *arguments):
        return self._unless_full(super().put_writes, arguments)

    def _unless_full(self, write, arguments):
        if self.is_full:
            self.refused += 1
            raise OSError("the disk is full")
        return write(*arguments)


def test_queued_runs_wait_for_a_store_that_cannot_be_written(gate):
    saver, paid = FullDisk(), []
    flow = Function(lambda task: paid.append(task) or gate.wait(20), name="pay")
    with serving(create_app(flow, checkpointer=saver, max_running=1)) as client:
        first, *queued = [client.begin(task) for task in "abc"]
        saver.is_full = True
        gate.set()
        eventually(lambda: saver.refused >= 3)
        saver.is_full = False
        assert [client.wait(run_id, seconds=10)["output"] for run_id in queued] == [True, True]
        assert (paid, client.run(first)["status"]) == (["a", "b", "c"], "paused")


def test_a_damaged_run_does_not_hold_up_the_queue(gate, tmp_path):
    flow = Function(lambda _: gate.wait(20), name="wait")
    with serving(create_app(flow, checkpointer=tmp_path / "runs.db", max_running=1)) as client:
        *_, last = [client.begin(id=name) for name in ("first", "bad", "last")]
        with contextlib.closing(sqlite3.connect(tmp_path / "runs.db")) as database, database:
            database.execute("UPDATE checkpoints SET checkpoint = x'00', metadata = x'00' WHERE thread_id LIKE '%bad'")
        gate.set()
        assert client.wait(last, seconds=10)["output"] is True


def test_a_run_that_could_not_be_started_holds_neither_its_id_nor_its_thread(serve, monkeypatch):
    async def refuse(*_):
        raise StoreError("it is down")

    with serve(noted("a", [])) as client:
        first = client.wait(client.begin(thread="ann"))["id"]
        with monkeypatch.context() as outage:
            outage.setattr(LocalExecutor, "take", refuse)
            assert client.post("/runs", json={"task": "x", "id": "mine", "thread": "ann"}).status_code == 503
            assert client.post(f"/runs/{first}/follow_up", json={"task": "x"}).status_code == 503
        client.wait(client.begin(id="mine", thread="ann"))
        assert [run["id"] for run in client.get("/runs").json()["runs"]] == ["mine", first]


def test_of_requests_that_want_one_id_at_once_all_but_one_get_409(serve):
    with serve(noted("a", [])) as client, ThreadPoolExecutor(8) as pool:
        for path, body in ("/runs", {"task": "x", "id": "one"}), ("/runs/one/fork", {"id": "two"}):
            answers = [pool.submit(client.post, path, json=body) for _ in range(8)]
            assert sorted(answer.result().status_code for answer in answers) == [201, *[409] * 7]


def test_the_socket_closes_when_a_failed_run_is_taken_out_of_the_queue(serve, gate):
    with serve(Sequential([noted("flaky", [], fails_at_first()), waiting(gate)]), max_running=1) as client:
        failed = client.wait(client.begin(), "failed")
        client.begin()
        assert client.post(f"/runs/{failed['id']}/resume").json()["queued"]
        with client.socket(failed["id"], f"after={failed['seq']}") as socket:
            assert client.post(f"/runs/{failed['id']}/cancel").json()["status"] == "failed"
            with pytest.raises(Exception, match="1000"):
                socket.recv(10)


def test_an_approval_with_another_value_is_refused_and_the_old_value_is_not_used(serve):
    with serve(Function(lambda euros: f"paid {euros}", approve="before")) as client:
        [question] = client.wait(run_id := client.begin(120), "paused")["pending"]

        def approve(value):
            answers = {question["id"]: {"action": "approve", "value": value}}
            return client.post(f"/runs/{run_id}/resume", json={"answers": answers})

        assert (refused := approve(1)).status_code == 422 and '"edit"' in refused.json()["detail"]
        approve(120).raise_for_status()
        assert client.wait(run_id)["output"] == "paid 120"


@pytest.mark.parametrize("is_echoed", [True, False])
def test_an_approval_may_have_the_value_as_it_was_shown_or_an_empty_one(serve, is_echoed):
    with serve(Function(lambda _: {"mean": float("nan")}, approve="after")) as client:
        [question] = client.wait(run_id := client.begin(), "paused")["pending"]
        answer = {"action": "approve", "value": question["value"] if is_echoed else ""}
        client.post(f"/runs/{run_id}/resume", json={"answers": {question["id"]: answer}}).raise_for_status()


def test_runs_are_listed_a_page_at_a_time(serve):
    with serve(noted("a", [])) as client:
        made, listed, query = [client.begin(start=False, id=f"组/{n}") for n in range(5)], [], {"limit": 2}
        while query:
            page = client.get("/runs", params=query).json()
            listed += [run["id"] for run in page["runs"]]
            query = page["next"] and {"limit": 2, "before": page["next"]}
        assert listed == made[::-1] and client.post("/runs/组%2F3/step").json()["output"] == "a(x)"


def test_a_client_cannot_lift_the_servers_budget(serve):
    flow = Sequential([Agent(name, model=says("hi")) for name in "abc"])
    with serve(flow, budget=Budget(calls=2)) as client:
        run_id = client.begin(budget={"calls": 1})
        assert client.wait(run_id, "paused")["usage"]["calls"] == 1
        client.post(f"/runs/{run_id}/resume", json={"budget": {"calls": 9}}).raise_for_status()
        assert client.wait(run_id, "paused")["usage"]["calls"] == 2
        fork = client.post(f"/runs/{run_id}/fork", json={"rerun": ["a", "b", "c"]}).json()["id"]
        client.post(f"/runs/{fork}/resume").raise_for_status()
        assert client.wait(fork, "paused")["usage"]["calls"] == 2


def test_each_refusal_has_its_status_and_its_cause(serve):
    with serve(noted("a", [])) as client:
        client.wait(client.begin(id="used"))
        for method, path, body, status, cause in [
            ("POST", "/runs", "{", 422, "Invalid JSON"),
            ("POST", "/runs", "", 422, "task: Field required"),
            ("POST", "/runs", '{"task": " "}', 422, "empty"),
            ("POST", "/runs", '{"task": "\\ud800"}', 422, "Invalid JSON"),
            ("POST", "/runs", '{"task": "飞书"}'.encode("gbk"), 422, "Invalid JSON"),
            ("POST", "/runs", '{"task": ' + "[" * 5000, 422, "Invalid JSON"),
            ("POST", "/runs", '{"task": "x", "tsak": 1}', 422, "tsak"),
            ("POST", "/runs", '{"task": "x", "budget": {"calls": -1}}', 422, "calls"),
            ("POST", "/runs", '{"task": "x", "budget": {"dollars": 1}}', 422, "dollars"),
            ("POST", "/runs", '{"task": "x", "id": "used/report"}', 422, "report"),
            ("POST", "/runs", '{"task": "x", "id": ".."}', 422, "another address"),
            ("POST", "/runs", '{"task": "x", "id": "used"}', 409, "is used"),
            ("POST", "/runs", b"x" * (8 * 2**20 + 1), 413, "8 MB"),
            ("POST", "/runs", iter([b"x" * 2**20] * 9), 413, "8 MB"),
            ("POST", "/runs/used/fork", '{"edits": {"nowhere": 1}}', 422, "nowhere"),
            ("POST", "/runs/none/cancel", "", 404, "none"),
            ("GET", "/runs/%00", "", 404, "id"),
            ("GET", "/runs?limit=0", "", 422, "limit"),
            ("GET", "/runs?status=faild", "", 422, "'failed'"),
            ("GET", "/runs?before=used", "", 422, "`next`"),
            ("GET", "/runs/used/report?format=html", "", 422, "'markdown'"),
            ("GET", "/static/..%2Fapp.py", "", 404, ""),
        ]:
            answer = client.request(method, path, content=body)
            assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), (path, answer.text)
        for run_id, query, status in ("none", "", 404), ("used", "after=-1", 422):
            with pytest.raises(Exception, match=f"HTTP {status}"):
                client.events(run_id, query)
        assert len(client.get("/runs").json()["runs"]) == 1
        assert client.post("/runs", content='\ufeff{"task": "飞书"}').status_code == 201


@pytest.mark.slow
def test_runs_are_listed_by_the_status_that_they_now_have_a_page_at_a_time(serve, tmp_path):
    flow = Function(int, name="a")
    with serve(flow) as client:
        for task, status in ("x", "failed"), ("1", "done"), ("y", "failed"), ("z", "failed"):
            client.wait(client.begin(task, id=task), status)
        store = open_store(tmp_path / "runs.db")  # Its process died before it could note the end.
        store.wait_for(store.put_head, store.wait_for(store.head, "y").model_copy(update={"status": "running"}))

        def listed(**query):
            page = client.get("/runs", params=query).raise_for_status().json()
            return [run["id"] for run in page["runs"]], page["next"]

        first, after = listed(status="failed", limit=2)
        assert (first, listed(status="failed", before=after)) == (["z", "y"], (["x"], None))
        assert listed(status="running") == ([], None)
        assert listed(status="", page=1) == listed(status="all") == (["z", "y", "1", "x"], None)


def test_it_can_be_mounted_in_another_app(tmp_path):
    from fastapi import FastAPI

    own = FastAPI()
    own.mount("/agents", create_app(noted("a", []), checkpointer=tmp_path / "runs.db"))
    with serving(own, "/agents") as client:
        assert client.events(client.begin())[-1]["value"] == "a(x)"
        assert "static/page.js" in client.get("/").text and client.get("/static/page.js").is_success


def test_a_run_that_the_first_request_resumes_is_shown_as_running(serve, gate, tmp_path):
    from fastapi import FastAPI

    with serve(waiting(gate)) as client:
        run_id = client.begin()
    own = FastAPI()
    own.mount("/agents", create_app(waiting(gate), checkpointer=tmp_path / "runs.db"))
    with serving(own, "/agents") as client:
        assert client.run(run_id)["status"] == "running"
        gate.set()
        client.wait(run_id)


def test_runs_of_another_workflow_in_the_same_store_are_not_served(serve, tmp_path):
    other = noted("other", []).run("x", checkpointer=tmp_path / "runs.db")
    with serve(noted("a", [])) as client:
        assert client.get(f"/runs/{other.id}").status_code == 404 and client.get("/runs").json()["runs"] == []


def test_a_server_needs_somewhere_to_keep_runs():
    with pytest.raises(UsageError, match="checkpointer"):
        create_app(noted("a", []), checkpointer=None)


def test_the_servers_budget_holds_for_a_run_made_before_it(serve, tmp_path):
    flow = Sequential([Agent(name, model=says("hi")) for name in "abc"])
    flow.start("x", checkpointer=tmp_path / "runs.db", run_id="old")
    with serve(flow, budget=Budget(calls=1)) as client:
        client.post("/runs/old/resume").raise_for_status()
        assert client.wait("old", "paused")["usage"]["calls"] == 1


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None])
def test_what_json_has_no_number_for_is_null(serve, value):
    with serve(Function(lambda _: value)) as client:
        assert client.events(run_id := client.begin())[-1]["value"] is None and client.run(run_id)["output"] is None


def test_runs_with_one_thread_are_one_conversation_across_a_restart(serve, gate):
    def repeat(messages):
        return " ".join(message.text for message in messages if message.type == "human")

    flow = Sequential([waiting(gate), Agent("parrot", model=FunctionModel(repeat))])
    with serve(flow) as client:
        first = client.begin("I am Ann.", thread="ann")
        assert client.post("/runs", json={"task": "Too soon.", "thread": "ann"}).status_code == 409
        gate.set()
        client.wait(first)
    with serve(flow) as client:
        second, other = (client.wait(client.begin("Who am I?", thread=name)) for name in ("ann", "bob"))
    assert second["thread"] == "ann" and "I am Ann." in second["output"] and "Too soon." not in second["output"]
    assert "Ann" not in other["output"]


def test_a_deleted_run_is_gone_and_its_id_can_name_another(serve, tmp_path):
    flow, store = Function(str.upper), open_store(tmp_path / "runs.db")
    with serve(flow) as client:
        for run_id in ("posted", "made elsewhere", "gone"):
            client.wait(client.begin("old", id=run_id))
            eventually(lambda run_id=run_id: not store.wait_for(store.is_driven, run_id))
            store.wait_for(store.delete, run_id)
        client.begin("new", id="posted")
        flow.run("new", run_id="made elsewhere", checkpointer=store)
        assert [client.wait(run_id)["output"] for run_id in ("posted", "made elsewhere")] == ["NEW", "NEW"]
        assert [client.get(path).status_code for path in ("/runs/gone", "/runs/gone/report")] == [404, 404]
