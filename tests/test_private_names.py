"""The one list of dependencies' private names that troupeflow relies on.

To add one, write a function here that says why no public name will do and checks that the name still means the same.
"""

import ast
import inspect
import re
from dataclasses import replace
from pathlib import Path

import httpx2
import openai
import pytest
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import set_config_context
from langchain_core.tools import BaseTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import RunControl, get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt, interrupt

import troupeflow
from troupeflow.engine.user_config import for_user_code
from troupeflow.models.call import call_model

PACKAGE = Path(troupeflow.__file__).parent
PINS = {}


def pins(*names):
    return lambda check: PINS.setdefault(names, check)


@pins("_generate", "_agenerate", "_stream", "_astream", "_llm_type")
def hooks_of_a_chat_model():
    """LangChain documents these as the way to write a chat model."""
    assert all(name in vars(BaseChatModel) for name in ("_generate", "_agenerate", "_stream", "_astream", "_llm_type"))


@pins("_run", "_arun")
def hooks_of_a_tool():
    """LangChain documents these as the way to write a tool."""
    assert "_run" in BaseTool.__abstractmethods__ and callable(BaseTool._arun)


@pins("_create_chat_result", "_convert_chunk_to_generation_chunk")
def hooks_of_chat_openai():
    """Never called. A subclass that overrides the first and not the second would be bypassed by a stream."""
    assert callable(ChatOpenAI._create_chat_result) and callable(ChatOpenAI._convert_chunk_to_generation_chunk)


@pins("_resolve_model_profile")
def the_profile_from_langchains_tables():
    """`profile` does not say whether the user declared it."""
    model = ChatOpenAI(model="gpt-4o", api_key="k", profile={"max_input_tokens": 999})
    assert model._resolve_model_profile()["max_input_tokens"] == 128_000


@pins("_client")
def the_http_client_of_an_sdk_client():
    """Only its class is read, to tell a default client, which may be replaced, from a user's, which may not."""
    own = httpx2.AsyncClient()
    assert openai.AsyncOpenAI(api_key="k", http_client=own)._client is own
    assert type(ChatOpenAI(api_key="k").root_async_client._client).__name__.endswith("AsyncHttpxClientWrapper")


@pins("_async_client")
def the_sdk_client_of_chat_anthropic():
    """Only read. A copy of it is passed as the public `async_client`."""
    kind = pytest.importorskip("langchain_anthropic").ChatAnthropic
    client = kind(model="m", api_key="k")._async_client
    assert type(client._client).__name__.endswith("AsyncHttpxClientWrapper")
    assert kind(model="m", api_key="k", async_client=client)._async_client is client


@pins("tap_output_aiter", "tap_output_iter")
async def the_protocol_of_a_handler_that_wants_tokens():
    """`stream=True` would change the cache's key, and reach a model that cannot stream as an unknown argument."""
    tokens = []
    await call_model(FakeListChatModel(responses=["Hi"]), [HumanMessage("t")], on_token=tokens.append)
    assert tokens[:2] == ["H", "i"]


@pins("_acall_with_config", "_atransform_stream_with_config")
def helpers_of_a_runnable():
    """What a subclass of `Runnable` calls to report to callbacks."""
    assert callable(Runnable._acall_with_config) and callable(Runnable._atransform_stream_with_config)


@pins("__pregel_checkpointer")
def the_checkpointer_in_a_nodes_config():
    """LangGraph has no public way for a node to reach its checkpointer."""
    found, saver = [], InMemorySaver()
    graph = StateGraph(MessagesState).add_node("a", lambda _, config: found.append(config["configurable"]))
    graph.add_edge(START, "a").compile(saver).invoke({"messages": []}, {"configurable": {"thread_id": "t"}})
    assert found[0]["__pregel_checkpointer"] is saver


@pins("__pregel_durability")
def the_durability_that_subgraphs_inherit():
    """Under "sync", one with no checkpointer fails. To pass it `durability=` instead gives a warning."""
    found, thread = [], {"configurable": {"thread_id": "t"}}
    graph = StateGraph(MessagesState).add_node("a", lambda _, config: found.append(config["configurable"]))
    graph.add_edge(START, "a").compile(InMemorySaver()).invoke({"messages": []}, thread, durability="sync")
    assert found[0]["__pregel_durability"] == "sync"


@pins("__pregel_resume_map")
def the_answers_by_interrupt_id():
    """`interrupt()` asks one question at a time, and one node can have several open: those of a plan's steps."""
    found, thread = [], {"configurable": {"thread_id": "t"}}

    def ask(_, config):
        found.append(config["configurable"].get("__pregel_resume_map"))
        raise GraphInterrupt([Interrupt("?", "a" * 32)])

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(InMemorySaver())
    graph.invoke({"messages": []}, thread)
    graph.invoke(Command(resume={"a" * 32: "yes"}), thread)
    assert found == [None, {"a" * 32: "yes"}]


@pins("__pregel_scratchpad", "__pregel_send", "__pregel_resuming", "__pregel_replay_state")
def what_interrupt_reads_and_writes():
    """One node can hold several calls of the user's code, and each must get its own answers from `interrupt()`."""
    found, sent = [], []

    def ask(_, config):
        node = config["configurable"]
        found.extend([node["__pregel_resuming"], node["__pregel_replay_state"]])
        own = {
            "__pregel_scratchpad": replace(node["__pregel_scratchpad"], resume=["yes"]),
            "__pregel_send": sent.extend,
        }
        with set_config_context({**config, "configurable": node | own}) as context:
            found.append(context.run(interrupt, "?"))

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(InMemorySaver())
    graph.invoke({"messages": []}, {"configurable": {"thread_id": "t"}}, interrupt_before=["ask"])
    graph.invoke(None, {"configurable": {"thread_id": "t"}})
    assert (found, sent) == ([True, None, "yes"], [("__resume__", ["yes"])])


@pins("__pregel_runtime")
def the_runtime_from_which_a_subgraph_takes_its_store():
    """No public way lets a graph inside a node keep its own store. The graph itself must be what reads `store`."""
    found, store = [], InMemoryStore()
    inner = StateGraph(MessagesState).add_node("a", lambda _: found.append(get_store())).add_edge(START, "a")

    def node(state, config):
        assert config["configurable"]["__pregel_runtime"] == get_runtime()
        inner.compile(store=store).invoke(state)
        inner.compile(store=store).invoke(state, for_user_code(config))

    StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile().invoke({"messages": []})
    assert found == [None, store]


@pins("langgraph.pregel")
def the_package_whose_loop_stops_at_a_drain():
    """No public way lets a graph inside a node run to its end, while its own nodes see the drain."""
    askers = set()

    class Control(RunControl):
        @property
        def drain_requested(self):
            askers.add(inspect.currentframe().f_back.f_globals["__package__"])
            return False

    graph = StateGraph(MessagesState).add_node("a", lambda _: None).add_edge(START, "a").compile()
    graph.invoke({"messages": []}, control=Control())
    assert askers == {"langgraph.pregel"}


@pins("__pregel_call")
def what_starts_a_task():
    """One node can hold several calls of the user's code, and none may get the result of another's `@task`."""
    found = []

    def node(_, config):
        own = {**config["configurable"], "__pregel_call": lambda fn, given, **_: (fn.__name__, given)}
        with set_config_context({**config, "configurable": own}) as context:
            found.append(context.run(task(node), 1))

    StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile().invoke({"messages": []})
    assert found == [("node", ((1,), {}))]


@pins("__pregel_read")
def the_channels_of_the_graph_around():
    """A workflow that is a node must know which of the host's keys have a reducer, to give a change or the whole.

    A new turn also finds its joins there, to clear them.
    """
    found = []
    graph = StateGraph(MessagesState).add_node("node", lambda _, config: found.append(config["configurable"]))
    graph.add_edge(START, "node").compile().invoke({"messages": []})
    assert found[0]["__pregel_read"].args[1]["messages"] == graph.channels["messages"]


@pytest.mark.parametrize("names", PINS, ids=" ".join)
@pytest.mark.sampled
async def test_a_listed_name_still_means_the_same(names):
    if waiting := PINS[names]():
        await waiting


def is_private(name):
    # A named tuple's methods, and HTML's `target`, only look private.
    looks_so = name in ("_replace", "_asdict", "_fields", "_make", "_blank")
    return bool(re.fullmatch(r"(_[a-zA-Z]|__[a-z])\w*(?<!_)|tap_output_a?iter", name)) and not looks_so


def private_names_in(source):
    """Those that are imported from outside, spelled in a string, or reached through another object than `self`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module=module) if not module.startswith("troupeflow"):
                names = [*module.split("."), *(alias.name for alias in node.names)]
            case ast.Import():
                names = [part for alias in node.names for part in alias.name.split(".")]
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                names = []
            case ast.Attribute(attr=name):
                names = [name]
            case ast.Constant(value=str(name)) if name.islower():
                names = [name]
            case _:
                names = []
        yield from filter(is_private, names)


def names_defined_in(source):
    for kind in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef)):
        for node in ast.walk(kind):
            match node:
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.AnnAssign(ast.Name(name)):
                    yield name
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    yield name


def inherited_names_in(path, source):
    """The private names that a class of ours overrides, or uses on `self`, and that a dependency's base class has."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef) and node.bases:
            words = set(filter(is_private, re.findall(r"(?:self\.|def )(\w+)", ast.unparse(node))))
            if words:
                module = pytest.importorskip(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
                foreign = [
                    it for it in getattr(module, node.name).__mro__ if not it.__module__.startswith("troupeflow")
                ]
                yield from (word for word in words if any(word in vars(base) for base in foreign))


@pytest.mark.slow
def test_no_other_private_name_is_used():
    sources = {path: path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
    ours = {name for source in sources.values() for name in names_defined_in(source)}
    listed = {name for names in PINS for name in names}
    unlisted = {
        (str(path.relative_to(PACKAGE)), name)
        for path, source in sources.items()
        for name in {*private_names_in(source)} - ours | {*inherited_names_in(path, source)}
        if name not in listed
    }
    assert not unlisted
    assert not {name for name in listed if not any(name in source for source in sources.values())}, "no longer used"


@pytest.mark.parametrize(
    "line",
    ["asyncio._get_running_loop()", "from openai._models import A", "from a import _B", "getattr(a, '_pool', None)"],
)
def test_the_check_finds_a_private_name(line):
    assert list(private_names_in(line))
