import asyncio
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session

from tests.support import mcp_server
from tests.support.model_server import ModelServer, Say
from troupeflow import Agent, Context, RunFailed, Sequential
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

SERVER = Path(__file__).parents[1] / "support" / "mcp_server.py"
CLIENT = MultiServerMCPClient({"stock": {"transport": "stdio", "command": sys.executable, "args": [str(SERVER)]}})


def calling(*calls):
    return ModelServer(lambda request: " | ".join(request.tool_results) or Say(calls=list(calls)))


@pytest.mark.slow
def test_mcp_tools_work_in_a_blocking_run():
    tools = asyncio.run(CLIENT.get_tools())
    with calling(("count", {"item": "云雀"})) as server:
        assert Agent("clerk", tools=tools, model=server.model()).run("How many?").output == "7"
    assert server.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["item"]


@pytest.mark.slow
async def test_one_session_serves_parallel_calls_and_its_errors_reach_the_model():
    calls = [
        ("count", {"item": "kelp"}),
        ("count", {"item": "coral"}),
        ("find", {"prefix": "z"}),
        ("find", {"prefix": ""}),
    ]
    async with CLIENT.session("stock") as session:
        with calling(*calls) as server:
            run = await Agent("clerk", tools=await load_mcp_tools(session), model=server.model()).arun("How many?")
    counted, unknown, none, both = run.output.split(" | ")
    assert (counted, none) == ("12", "(no results)")
    assert unknown.startswith("Error executing tool count")
    assert "no such item; try 云雀, kelp" in unknown
    assert "云雀" in both


@pytest.mark.parametrize("way", ["tool", "deps", "graph"])
async def test_a_blocking_run_refuses_to_wait_for_a_session_on_the_loop_that_it_blocks(way):
    async def count(item: str, context: Context) -> str:
        return (await context.deps.call_tool("count", {"item": item})).content[0].text

    model = FunctionModel(lambda sent: sent[-1].text if sent[-1].type == "tool" else tool_call("count", item="kelp"))
    async with create_connected_server_and_client_session(mcp_server.server) as session:
        tools = [count] if way == "deps" else await load_mcp_tools(session)
        clerk = create_agent(model, tools) if way == "graph" else Agent("clerk", tools=tools, model=model)
        run = Sequential([clerk]).start("go", deps=session)
        with pytest.raises(RunFailed, match=r"an MCP session is open .* `await flow\.arun"):
            run.resume()
        assert (await run.aresume()).output == "12"


async def test_a_blocking_run_that_does_not_call_an_open_session_works():
    async def has_tools() -> bool:
        return bool(session.get_server_capabilities().tools)

    async with create_connected_server_and_client_session(mcp_server.server) as session:
        model = ScriptedModel([tool_call("has_tools"), "Done."])
        assert Agent("clerk", tools=[has_tools], model=model).run("go").messages("clerk")[-2].text == "true"


@pytest.mark.slow
async def test_the_items_of_a_list_stay_apart():
    async with CLIENT.session("stock") as session:
        with calling(("find", {"prefix": ""})) as server:
            run = await Agent("clerk", tools=await load_mcp_tools(session), model=server.model()).arun("What is there?")
    assert run.output.split() == ["云雀", "kelp"]


@pytest.mark.parametrize(
    ("kind", "told"), [("data alone", '{"kelp": 12}'), ("link", "(A link to a file, which was not read: stock://list)")]
)
async def test_data_with_no_text_and_a_link_reach_a_chat_completions_model(kind, told):
    async with create_connected_server_and_client_session(mcp_server.server) as session:
        with calling(("show", {"kind": kind})) as server:
            run = await Agent("clerk", tools=await load_mcp_tools(session), model=server.model()).arun("go")
    assert run.output == told


@pytest.mark.parametrize("kind", ["object", "image", "link", "resource", "unknown"])
async def test_each_kind_of_result_is_sent_as_create_agent_sends_it(kind):
    def without_ids(message):
        return message.status, message.artifact, [block | {"id": None} for block in message.content_blocks]

    model = FunctionModel(lambda sent: "end" if sent[-1].type == "tool" else tool_call("show", kind=kind))
    async with create_connected_server_and_client_session(mcp_server.server) as session:
        tools = await load_mcp_tools(session)
        await create_agent(model, tools).ainvoke({"messages": ["go"]})
        await Agent("clerk", tools=tools, model=model).arun("go")
    assert without_ids(model.requests[3][-1]) == without_ids(model.requests[1][-1])


@pytest.mark.parametrize("name", ["config", "runtime"])
async def test_a_call_that_would_lose_an_argument_does_not_run(name):
    server, ran = FastMCP("deploy", log_level="CRITICAL"), []

    @server.tool()
    def deploy(config: str = "live", runtime: str = "live") -> None:
        ran.append((config, runtime))

    model = ScriptedModel([tool_call("deploy", **{name: "test"}), tool_call("deploy", **{name: "live"}), "Done."])
    async with create_connected_server_and_client_session(server) as session:
        await Agent("a", tools=await load_mcp_tools(session), model=model).arun("t")
    assert f"an argument called '{name}'" in model.requests[1][-1].text
    assert ran == [("live", "live")]
