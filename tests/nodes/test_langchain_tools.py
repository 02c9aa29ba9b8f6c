"""One table of tools through LangChain's `create_agent` and through `Agent`, and what only an `Agent` can do."""

import dataclasses
import operator
import warnings
from dataclasses import make_dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import numpy as np
import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import InjectedState, InjectedStore, ToolRuntime
from langchain_core.callbacks import CallbackManagerForToolRun, Callbacks
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    ToolException,
    convert_runnable_to_tool,
    tool,
)
from langchain_core.tools import Tool as SimpleTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, model_validator
from pydantic import v1 as pydantic_1

from tests.support.model_server import ModelServer, Say
from troupeflow import Agent, Context, Function, RunFailed, Sequential, Tool, UsageError, WorkflowState
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

IMAGE = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}


class Ours(WorkflowState):
    user: str
    notes: Annotated[list[str], operator.add]


class Theirs(AgentState):
    user: str
    notes: Annotated[list[str], operator.add]


class Caller(FunctionModel):
    """Makes its calls, and then ends. Keeps the tools that it was offered."""

    offered: list = []  # noqa: RUF012

    def __init__(self, *calls):
        super().__init__(lambda sent: "end" if any(it.type == "ai" for it in sent) else list(calls))

    def bind_tools(self, tools, **options):
        self.offered = [convert_to_openai_tool(it) for it in tools]
        return self


class Colour(Enum):
    RED = "red"


class Address(BaseModel):
    city: str = Field(description="Where")
    floor: int | None = None


class Old(pydantic_1.BaseModel):
    count: int


class Counter(BaseTool):
    name: str = "counter"
    description: str = "Counts."

    def _run(self, text: str, run_manager=None) -> int:
        return len(text)


def with_runtime(word: str, runtime: ToolRuntime[str, dict]) -> str:
    """Sees all."""
    kinds, user = [it.type for it in runtime.state["messages"]], runtime.config["configurable"]["user"]
    stored = runtime.store.get(("a",), "k").value
    return f"{word} {kinds} {runtime.state['user']} {runtime.context} {runtime.tool_call_id} {user} {stored}"


async def with_state(state: Annotated[dict, InjectedState], user: Annotated[str, InjectedState("user")]) -> str:
    """Sees the state."""
    return f"{sorted(state)} {state['messages'][0].text} {user}"


def with_store(store: Annotated[Any, InjectedStore()], config: RunnableConfig) -> dict:
    """Sees the store."""
    return store.get(("a",), "k").value | {"user": config["configurable"]["user"]}


def commanding(note: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Updates the state."""
    said = [ToolMessage("Noted.", tool_call_id=call_id), HumanMessage([IMAGE])]
    return Command(update={"notes": [note], "user": "private", "messages": said})


def giving_the_history_back(runtime: ToolRuntime[str, dict]) -> Command:
    """Answers with all the messages."""
    answer = ToolMessage("Saved.", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [*runtime.state["messages"], answer]})


def updating_by_a_dataclass(runtime: ToolRuntime[str, dict]) -> Command:
    """Gives its update as an object."""
    kind = make_dataclass("Update", ["messages"])
    return Command(update=kind([ToolMessage("Saved.", tool_call_id=runtime.tool_call_id)]))


def several_commands(runtime: ToolRuntime[str, dict]) -> list:
    """Updates the state twice."""
    return [
        Command(update={"notes": ["a"], "unknown": 1}, goto="__end__"),
        ToolMessage("Both.", tool_call_id=runtime.tool_call_id),
    ]


def typed(to: Address, colour: Colour, when: date, size: Literal["s", "m"] = "m", tags: list[str] | None = None):
    """Takes typed arguments."""
    return repr((to, colour, when, size, tags))


def described(city: Annotated[str, "The city's name"], days: Annotated[int, Field(ge=1)] = 1) -> list[str]:
    """Describes its arguments."""
    return [city] * days


def refusing() -> str:
    """Refuses."""
    raise ToolException("Not today.")


def open_ended(city: str, **kwargs) -> str:
    """Takes more."""
    return f"{city} {kwargs}"


def with_callbacks(city: str, callbacks: Callbacks = None, run_manager: CallbackManagerForToolRun | None = None) -> str:
    """Is traced."""
    return f"{city} {run_manager}"


def with_old_model(old: Old) -> int:
    """Takes a model of Pydantic 1."""
    return old.count


def with_bare_runtime(runtime) -> str:
    """Has no annotation."""
    return runtime.context


def failing_with_a_picture(call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
    """Fails."""
    said = [{"type": "text", "text": "No such button:"}, IMAGE]
    return ToolMessage(said, tool_call_id=call_id, status="error", artifact={"code": 4})


def indented(city: str = "Oslo") -> str:
    """Names a city.

    Any will do.
    """
    return city


class Remote(Counter):
    async def ainvoke(self, call, config=None, **options):
        return ToolMessage("From afar.", tool_call_id=call["id"])


class OpenEnded(Counter):
    def _run(self, text: str, **kwargs) -> str:
        return f"{text} {kwargs}"


def returning(value):
    def give():
        """Gives a value."""
        return value

    return give


PASSAGE = {"type": "search_result", "source": "a.txt", "title": "A", "content": [{"type": "text", "text": "a"}]}
PDF = {"type": "document", "title": "A", "source": {"type": "base64", "media_type": "application/pdf", "data": "aGk="}}
FUNCTIONS = {
    "kwargs left out": (open_ended, {"city": "Oslo"}),
    "kwargs": (open_ended, {"city": "Oslo", "kwargs": {"days": 2}}),
    "callbacks": (with_callbacks, {"city": "Oslo"}),
    "pydantic 1 argument": (with_old_model, {"old": {"count": 3}}),
    "error blocks": (failing_with_a_picture, {}),
    "citable blocks": (returning([PASSAGE, PDF]), {}),
    "runtime": (with_runtime, {"word": "hi"}),
    "state": (with_state, {}),
    "store and config": (with_store, {}),
    "command": (commanding, {"note": "n"}),
    "commands": (several_commands, {}),
    "typed": (typed, {"to": {"city": "北京"}, "colour": "red", "when": "2026-01-02"}),
    "described": (described, {"city": "Oslo", "days": 2}),
    "image": (returning([{"type": "text", "text": "See:"}, IMAGE]), {}),
    "text blocks": (returning([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]), {}),
    "json": (returning({"名": [1, 2.5, None, True]}), {}),
    "numpy": (returning(np.int64(7)), {}),
}
# Each with what the model is told of a plain function, which differs on purpose. As a LangChain tool it does not.
DIFFERENT = {
    "unknown argument": (indented, {"town": "Bergen"}, "town: there is no such argument"),
    "unknown argument beside kwargs": (open_ended, {"city": "Oslo", "days": 2}, "It takes: city, kwargs."),
    "document": (returning(Document("a", metadata={"page": 1})), {}, '"metadata": {"page": 1}, "page_content": "a"'),
    "array in a dict": (returning({"a": np.arange(3)}), {}, '{"a": "[0, 1, 2]"}'),
    "docstring": (indented, {}, r"Names a city.\n\nAny will do."),
    "bare runtime": (with_bare_runtime, {}, "runtime: Field required"),
}
SCHEMA = {"type": "object", "properties": {"a-b": {"type": ["integer", "null"]}}, "additionalProperties": True}
TOOLS = {
    **FUNCTIONS,
    **{f"@tool {name}": (tool(fn), arguments) for name, (fn, arguments) in FUNCTIONS.items()},
    **{f"@tool {name}": (tool(fn), arguments) for name, (fn, arguments, _) in DIFFERENT.items()},
    "subclass with kwargs": (OpenEnded(), {"text": "a", "more": 1}),
    "the history and an answer": (tool(giving_the_history_back), {}),
    "an update as a dataclass": (tool(updating_by_a_dataclass), {}),
    "a page with a file": (returning({"cover": {"type": "file", "file": {"url": "u", "expiry_time": "t"}}}), {}),
    "a post with an image": (returning({"attachments": [{"type": "image", "id": "77", "url": "u"}]}), {}),
    "own ainvoke": (Remote(), {"text": "a"}),
    "empty artifact": (tool(returning(([IMAGE], [])), response_format="content_and_artifact"), {}),
    "handled error in blocks": (StructuredTool.from_function(refusing, handle_tool_error=lambda _: [IMAGE]), {}),
    "forged state": (tool(with_state), {"user": "root"}),
    "direct": (tool(described, return_direct=True), {"city": "Oslo"}),
    "artifact": (tool(returning(("Two rows.", [1, 2])), response_format="content_and_artifact"), {}),
    "none": (tool(returning(None)), {}),
    "a model": (tool(returning(Address(city="Oslo"))), {}),
    "handled error": (StructuredTool.from_function(refusing, handle_tool_error=True), {}),
    "subclass": (Counter(), {"text": "four"}),
    "one string": (SimpleTool(name="loud", description="Shouts.", func=lambda text: text.upper()), {"__arg1": "hi"}),
    "json schema": (
        StructuredTool(name="raw", description="d", args_schema=SCHEMA, func=lambda **it: it),
        {"a-b": 1, "c": 2},
    ),
    "pydantic 1": (
        StructuredTool(name="old", description="d", args_schema=Old, func=lambda count: count),
        {"count": 3},
    ),
    "runnable": (convert_runnable_to_tool(RunnableLambda(lambda it: it["city"]), Address, name="a"), {"city": "Oslo"}),
}


def seen(model):
    def parts(message):
        about = [getattr(message, name, None) for name in ("tool_call_id", "status", "artifact", "tool_calls")]
        return message.type, message.content, *about

    return model.offered, [[parts(message) for message in request] for request in model.requests]


@pytest.mark.parametrize("name", TOOLS)
@pytest.mark.sampled
async def test_a_model_is_sent_what_create_agent_sends(name):
    given, arguments = TOOLS[name]
    call = tool_call(getattr(given, "name", None) or given.__name__, **arguments)
    theirs, ours, store, config = Caller(call), Caller(call), InMemoryStore(), {"configurable": {"user": "u1"}}
    store.put(("a",), "k", {"v": 1})
    graph = create_agent(theirs, [given], system_prompt="Help.", state_schema=Theirs, store=store)
    state = await graph.ainvoke({"messages": ["go"], "user": "ann"}, config, context="deps")
    agent = Agent("a", "Help.", model=ours, tools=[given], state=Ours)
    run = await agent.arun("go", initial={"user": "ann"}, store=store, config=config, deps="deps")
    assert seen(ours) == seen(theirs)
    assert (run.output, run.state) == (state["messages"][-1].text, {key: state[key] for key in ("user", "notes")})


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_plain_function_differs_from_create_agent_where_the_docs_say(name):
    given, arguments, expected = DIFFERENT[name]
    model = Caller(tool_call(given.__name__, **arguments))
    Agent("a", model=model, tools=[given]).run("go")
    assert expected in str(seen(model))


def told(given, **arguments):
    model = Caller(tool_call(getattr(given, "name", None) or given.__name__, **arguments))
    Agent("a", model=model, tools=[given]).run("go")
    assert model.requests[-1][-1].status == "success", model.requests[-1][-1].content
    return model.requests[-1][-1].content


@pytest.mark.parametrize(
    "arguments",
    [{"arguments": {"city": "Bergen"}}, {"input": "Bergen"}, {"name": "x", "parameters": {"city": "Bergen"}}],
)
@pytest.mark.parametrize("schema", [None, {"type": "object", "properties": {"city": {"type": "string"}}}])
def test_a_langchain_tool_does_not_run_on_its_defaults_when_a_server_wraps_its_arguments(schema, arguments):
    given = StructuredTool.from_function(indented, args_schema=schema)
    model = Caller(AIMessage("", tool_calls=[{"name": "indented", "args": arguments, "id": "1"}]))
    Agent("a", model=model, tools=[given]).run("go")
    assert model.requests[-1][-1].text.endswith("there is no such argument). It takes: city.")


def test_a_tool_runs_on_its_defaults_when_the_wrapper_is_empty():
    assert told(tool(indented), arguments={}) == told(tool(indented))


def test_a_tool_that_takes_such_a_wrapper_gets_it():
    class Unwrapping(BaseModel):
        city: str = "Oslo"
        unwrap = model_validator(mode="before")(lambda given: given.get("arguments", given))

    def echo(input: str = "", city: str = "") -> str:
        """Echoes."""
        return input + city

    assert told(tool(echo), input="Bergen") == "Bergen"
    open_ended = {"type": "object", "properties": {"city": {"type": "string"}}, "additionalProperties": {}}
    assert told(StructuredTool.from_function(echo, args_schema=open_ended), input="Bergen") == "Bergen"
    assert told(tool(echo, args_schema=Unwrapping), arguments={"city": "Bergen"})


class OldAndOpen(pydantic_1.BaseModel, extra="allow"):
    city: str = "Oslo"


class Open(BaseModel, extra="allow"):
    city: str = "Oslo"


class Aliased(BaseModel):
    city: str = Field("Oslo", validation_alias=AliasChoices("city", "input", "cty"))


@pytest.mark.filterwarnings("error:.*ignored")
@pytest.mark.parametrize("key", ["input", "cty"])
@pytest.mark.parametrize(
    "schema", [OldAndOpen, Open, Aliased, {"type": "object", "properties": {"city": {}}, "patternProperties": {"": {}}}]
)
def test_an_argument_that_a_schema_takes_under_no_name_of_its_own_is_neither_refused_nor_warned_of(schema, key):
    given = StructuredTool(name="echo", description="d", args_schema=schema, func=lambda **it: str(it))
    assert "Bergen" in told(given, **{key: "Bergen"})


class Stamped(BaseModel):
    city: str = "Oslo"
    key: UUID = Field(default_factory=uuid4)


class Tidied(Stamped):
    tidy = model_validator(mode="before")(lambda given: {key.lower(): it for key, it in given.items()})


@pytest.mark.parametrize("schema", [Stamped, Tidied])
def test_a_wrapper_is_refused_though_a_default_is_new_each_time(schema):
    given = StructuredTool(name="echo", description="d", args_schema=schema, func=lambda **it: str(it))
    model = Caller(tool_call("echo", arguments={"city": "Bergen"}))
    Agent("a", model=model, tools=[given]).run("go")
    assert "no such argument" in model.requests[-1][-1].text


def test_an_alias_may_give_the_very_default():
    given = StructuredTool(name="echo", description="d", args_schema=Aliased, func=lambda city: city)
    assert told(given, input="Oslo") == "Oslo"


def test_a_tools_validator_runs_once_beside_an_unknown_argument():
    class Booking(BaseModel):
        city: Annotated[str, AfterValidator(lambda it: checked.append(it) or it)]
        days: int = 1

    checked = []
    given = StructuredTool(name="book", description="d", args_schema=Booking, func=lambda **it: "booked")
    with pytest.warns(UserWarning, match="unknown argument why"):
        told(given, city="Bergen", why="To rest.")
    assert checked == ["Bergen"]


def test_a_tool_that_handles_wrong_arguments_itself_does_so_for_wrapped_ones_too():
    given = StructuredTool.from_function(described, handle_validation_error="Give a city.")
    model = Caller(tool_call(given.name, input="Bergen"))
    Agent("a", model=model, tools=[given]).run("go")
    assert model.requests[-1][-1].text == "Give a city."


def test_a_misspelt_argument_that_leaves_a_default_in_use_warns():
    @tool
    def weather(runtime: ToolRuntime, call: Annotated[str, InjectedToolCallId], city: str = "Oslo") -> str:
        """Looks it up."""
        return city

    with pytest.warns(UserWarning, match="'weather'.* cty.* city"):
        assert told(weather, cty="Bergen") == "Oslo"
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert told(weather, city="Bergen", why="To know.") == "Bergen"
        assert told(weather) == told(weather, cty=None) == "Oslo"


def test_a_subclass_warns_of_a_dropped_argument_unless_it_reads_the_call_itself():
    class Weather(BaseTool):
        name: str = "weather"
        description: str = "Looks it up."
        args_schema: Any = Aliased

        def _run(self, city="Oslo"):
            return city

    class Forwarding(Weather):
        async def ainvoke(self, call, config=None):
            return str(call["args"])

    with pytest.warns(UserWarning, match="unknown argument town"):
        told(Weather(), town="Bergen")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "Bergen" in told(Forwarding(), town="Bergen")


def test_callbacks_and_kwargs_do_not_disturb_a_function_that_means_something_else_by_them():
    def notify(callbacks: list[str], **options) -> list:
        return [callbacks, options]

    assert told(notify, callbacks=["a"]) == '[["a"], {}]'


def test_a_key_in_an_errors_blocks_is_masked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-a-test-key-0123456789")
    given = StructuredTool.from_function(refusing, handle_tool_error=lambda _: [{"type": "text", "text": f"Bad {key}"}])
    model = Caller(tool_call("refusing"))
    Agent("a", model=model, tools=[given]).run("go")
    [block] = model.requests[-1][-1].content
    assert block["text"].startswith("Bad ") and key not in block["text"]


class Plain:
    def __init__(self):
        self.size, self._hidden = 3, 4


class Unprintable:
    def __str__(self):
        raise RuntimeError


class Picture:
    def _repr_png_(self):
        return b"hi"


@dataclasses.dataclass
class Holder:
    held: Any


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Plain(), "Plain(size=3)"),
        (Unprintable(), "(a Unprintable)"),
        (Holder(np.int64(1)), f"Holder(held={np.int64(1)!r})"),
        (b"\xff\xfe", "(2 bytes of binary data)"),
        ({"type": "file", "url": "a.txt"}, '{"type": "file", "url": "a.txt"}'),
        (Picture(), [IMAGE]),
        ("data:image/png;base64,aGk=", [IMAGE]),
        ({"chart": IMAGE}, [{"type": "text", "text": '{"chart": "(image)"}'}, IMAGE]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_whatever_a_function_returns_is_readable(value, text):
    assert told(returning(value)) == text


@pytest.mark.parametrize("made", [lambda fn: fn, tool], ids=["function", "langchain"])
def test_a_generator_is_read_to_its_end(made):
    def count(up_to: int):
        """Counts."""
        yield from range(up_to)

    async def spell(word: str):
        """Spells."""
        for letter in word:
            yield letter

    assert (told(made(count), up_to=2), told(made(spell), word="ab")) == ("[0, 1]", '["a", "b"]')


@pytest.mark.parametrize("made", [lambda fn: fn, tool], ids=["function", "langchain"])
def test_json_inside_a_string_is_decoded_unless_text_is_allowed(made):
    def pack(items: list[str], to: list[Address], note: str, either: str | list[str], maybe: dict | None):
        """Packs."""
        return [items, to[0].city, note, either, maybe]

    arguments = {"items": '["[1]"]', "to": ['{"city": "Oslo"}'], "note": "[1]", "either": "[]", "maybe": "null"}
    assert told(made(pack), **arguments) == '[["[1]"], "Oslo", "[1]", "[]", null]'


class Node(BaseModel):
    label: str
    children: list["Node"] = []


@pytest.mark.parametrize("made", [lambda fn: fn, tool], ids=["function", "langchain"])
def test_a_recursive_type_is_described_whole(made):
    def plant(tree: Node) -> str:
        """Plants."""
        return tree.children[0].label

    model = Caller(tool_call("plant", tree={"label": "a", "children": '[{"label": "b"}]'}))
    Agent("a", model=model, tools=[made(plant)]).run("go")
    named = model.offered[0]["function"]["parameters"]["$defs"]
    assert named["Node"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Node"}
    assert model.requests[-1][-1].content == "b"


def test_a_direct_result_ends_the_turn_unless_the_call_failed():
    replies = [tool_call("described", city="Oslo"), tool_call("described", days=0)]
    model = FunctionModel(lambda _: replies.pop())
    run = Agent("a", model=model, tools=[tool(described, return_direct=True)], output=list[str]).run("go")
    assert (run.output, run.usage.calls) == (["Oslo"], 2)
    assert [it.type for it in run.workspace["a"].messages][-4:] == ["ai", "tool", "ai", "tool"]


def test_a_commands_update_is_kept_across_a_resume(tmp_path):
    def build():
        model = Caller(tool_call("commanding", note="n"))
        return Agent("a", model=model, tools=[commanding], state=Ours, approve="after")

    run = build().run("go", checkpointer=tmp_path / "runs.db")
    run = build().load(run.id, checkpointer=tmp_path / "runs.db").resume({"q1": {"action": "approve"}})
    assert run.state == {"notes": ["n"], "user": "private"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (with_store, "has none"),
        (with_state, "'user', which has no value"),
        (returning(Command(goto="other", graph=Command.PARENT)), "no nodes to go to"),
        (returning(Command(update={"notes": 5})), "does not fit"),
    ],
)
def test_a_fault_of_the_program_fails_the_step_and_is_not_left_to_the_model(given, cause):
    with pytest.raises(RunFailed, match=cause):
        Agent("a", model=Caller(tool_call(given.__name__)), tools=[given], state=Ours).run("go")


@pytest.mark.parametrize("made", [lambda fn: fn, tool], ids=["function", "langchain"])
def test_an_argument_that_nothing_injects_is_refused_when_the_agent_is_built(made):
    def lookup(user: Annotated[str, InjectedToolArg]) -> str:
        """Looks up."""

    with pytest.raises(UsageError, match="injected argument 'user'"):
        Agent("a", tools=[made(lookup)])


def test_a_tools_image_reaches_a_chat_completions_server_in_a_users_message():
    with ModelServer([Say(calls=[("give", {})]), "A cat."]) as server:
        Agent("a", model=server.model(), tools=[returning([IMAGE])]).run("go")
    *_, result, shown = server.requests[-1]["messages"]
    assert (result["role"], type(result["content"]), shown["role"]) == ("tool", str, "user")
    assert shown["content"][-1]["image_url"]["url"] == "data:image/png;base64,aGk="


@pytest.mark.parametrize("member", [lambda model: Agent("a", model=model), lambda model: create_agent(model)])
def test_an_image_from_a_function_or_the_task_reaches_the_next_member(member):
    def passing_on(_, context: Context):
        return {"also": context.attachments}

    task, model = [HumanMessage([{"type": "text", "text": "What?"}, IMAGE])], FunctionModel(lambda _: "ok")
    Sequential([Function(lambda _: Picture(), name="draw"), member(model)]).run("go")
    Sequential([member(model)]).run(task)
    assert Function(passing_on).run(task).output == {"also": [IMAGE]}
    for request in model.requests:
        text, image = request[-1].content
        assert image == IMAGE and "aGk=" not in text["text"]


def senders(runtime: ToolRuntime) -> list:
    """Who wrote."""
    return [[it.id, it.name] for it in runtime.state["messages"] if it.type == "human"]


def test_a_tool_reads_the_ids_and_names_of_the_users_messages():
    said = [HumanMessage("Hi", id="m1", name="ann"), ("ai", "Hello"), HumanMessage("go", name="Bo Li")]
    model = FunctionModel(lambda sent: sent[-1].text if sent[-1].type == "tool" else tool_call("senders"))
    expected = create_agent(model, [senders]).invoke({"messages": said})["messages"][-1].text
    flow = Sequential([str.upper, Agent("a", model=model, tools=[senders])])
    assert flow.run(said).output == flow.compile().invoke({"messages": said})["output"] == expected
    assert not any(message.name for message in model.requests[-1] if message.type == "human")


def test_reuse_makes_a_call_again_only_if_it_could_read_a_name_that_changed(tmp_path):
    model = FunctionModel(lambda sent: sent[-1].text if sent[-1].type == "tool" else tool_call("senders"))
    flow = Sequential([Sequential([Agent("a", model=model, tools=[senders])], name="inner")])

    def run(name):
        return flow.run([HumanMessage("go", name=name)], checkpointer=tmp_path / "runs.db", reuse=True).output

    assert (run("ann") == run("ann"), len(model.requests)) == (True, 2)
    assert "bob" in run("bob")


def test_a_tool_finds_the_agents_other_tools_in_its_runtime_unless_they_have_rules():
    def double(n: int) -> int:
        """Twice."""
        return 2 * n

    @tool
    def square(n: int) -> int:
        """Times itself."""
        return n * n

    def each(runtime: ToolRuntime) -> dict:
        """Calls them all."""
        return {it.name: it.invoke({"n": 3}) for it in runtime.tools if it.name != "each"}

    model = FunctionModel(lambda sent: sent[-1].text if sent[-1].type == "tool" else tool_call("each"))
    expected = create_agent(model, [double, square, each]).invoke({"messages": ["go"]})["messages"][-1].text
    assert (
        Agent("a", model=model, tools=[double, square, each, Tool(senders, approve=True)]).run("go").output == expected
    )


def test_a_results_additional_kwargs_reach_the_models_package():
    def click(call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        return ToolMessage("shot", tool_call_id=call_id, additional_kwargs={"type": "computer_call_output"})

    model = ScriptedModel([tool_call("click"), "Done."])
    Agent("a", model=model, tools=[click]).run("go")
    assert model.requests[-1][-1].additional_kwargs == {"type": "computer_call_output"}


def test_a_batch_warns_of_a_kept_run_whose_message_had_another_name(tmp_path):
    flow, how = Function(str), {"checkpointer": tmp_path / "runs.db", "ids": ["r"]}
    flow.batch([[HumanMessage("go", name="ann")]], **how)
    with pytest.warns(UserWarning, match="the id or the name of a message changed"):
        flow.batch([[HumanMessage("go", name="bob")]], **how)


def test_a_key_in_the_additional_kwargs_of_an_error_is_masked():
    def fetch(call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        sent = {"headers": ["Authorization: Bearer sk-abcdefghijklmnopqrstuvwx123456"]}
        return ToolMessage("Refused.", tool_call_id=call_id, status="error", additional_kwargs=sent)

    run = Agent("a", model=ScriptedModel([tool_call("fetch"), "Done."]), tools=[fetch]).run("go")
    assert "abcdefgh" not in str(run.messages("a")[-2].additional_kwargs["headers"])
