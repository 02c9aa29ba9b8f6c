"""A compiled workflow behind LangGraph's own development server, driven through its SDK."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.serving import ROOT, eventually

pytest.importorskip("langgraph_api")
sdk = pytest.importorskip("langgraph_sdk")

APP = """
import operator
from typing import Annotated

from troupeflow import Context, Function, Pipeline, Sequential, WorkflowState


class State(WorkflowState):
    notes: Annotated[list[str], operator.add]


def step(name, **options):
    def work(value, context: Context):
        context.update(notes=[name])
        return f"{name}({value})"

    return Function(work, name=name, **options)


inner = Pipeline(name="inner").add("b", step("b")).add("c", step("c", approve="after"), needs="b")
graph = Sequential([step("a"), inner, step("d")], state=State).compile()
"""
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "127.0.0.1",
}


@pytest.fixture
def client(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": {"flow": "./app.py:graph"}}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    program = Path(sys.executable).with_name("langgraph")
    command = [program, "dev", "--host", "127.0.0.1", "--port", port, "--no-browser", "--no-reload"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LANG")}
    with (tmp_path / "log").open("w") as log:
        environment |= OFFLINE | {"PYTHONPATH": str(ROOT)}
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=log, stderr=log)

    def is_up():
        assert server.poll() is None, (tmp_path / "log").read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/ok", trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        eventually(is_up, 120)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:
            yield sdk.client.SyncLangGraphClient(http)
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
def test_a_thread_is_drawn_edited_resumed_and_replayed_through_the_sdk(client):
    [assistant] = (each["assistant_id"] for each in client.assistants.search())
    assert "inner:c" in [node["id"] for node in client.assistants.get_graph(assistant, xray=True)["nodes"]]
    assert set(client.assistants.get_schemas(assistant)["input_schema"]["properties"]) == {"task", "messages", "notes"}
    thread = client.threads.create()["thread_id"]

    client.runs.wait(thread, "flow", input={"task": "t"}, interrupt_before=["inner"])
    assert client.threads.get_state(thread)["next"] == ["inner"]
    client.threads.update_state(thread, {"workspace": {"a": {"value": "mine"}}})
    [asked] = client.runs.wait(thread, "flow")["__interrupt__"]
    assert asked["value"]["value"] == "c(b(mine))"
    assert client.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["next"] == ["c"]
    assert client.runs.wait(thread, "flow")["__interrupt__"] == [asked]

    answer = {"resume": {"action": "edit", "value": "approved"}}
    parts = list(client.runs.stream(thread, "flow", command=answer, stream_mode=["updates", "values"]))
    assert [name for part in parts if part.event == "updates" for name in part.data] == ["inner", "d", "@finish"]
    assert (parts[-1].data["output"], parts[-1].data["notes"]) == ("d(approved)", [*"abcd"])

    before_d = next(each for each in client.threads.get_history(thread) if each["next"] == ["d"])
    edit = {"workspace": {"inner": {"value": "forked"}}}
    fork = client.threads.update_state(thread, edit, checkpoint=before_d["checkpoint"])
    assert client.runs.wait(thread, "flow", checkpoint=fork["checkpoint"])["output"] == "d(forked)"
    assert (
        client.runs.wait(thread, "flow", input={"task": "next"})["__interrupt__"][0]["value"]["value"]
        == "c(b(a(next)))"
    )
