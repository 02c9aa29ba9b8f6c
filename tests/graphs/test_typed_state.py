import asyncio
import copy
import operator
import random
from datetime import date
from typing import Annotated
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite
from pydantic import BaseModel, SecretStr
from typing_extensions import TypedDict

from tests.support.steps import fails, fails_at_first, noted, prompt_of, says
from troupeflow import (
    Agent,
    Approve,
    Budget,
    Competitive,
    Context,
    Edit,
    Function,
    Loop,
    Map,
    Pipeline,
    PlanExec,
    RunFailed,
    Sequential,
    UsageError,
    WorkflowState,
    Workspace,
)
from troupeflow.runs.run_data import run_data
from troupeflow.testing import ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


class Verdict(BaseModel):
    buy: bool


class Login(BaseModel):
    key: SecretStr


class Research(WorkflowState):
    notes: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]
    score: int
    verdict: Verdict
    login: Login
    chat: Annotated[list[AnyMessage], add_messages]


def note(name, delay=0.0, **options):
    """Adds its name to the notes, and gives the notes that it saw."""

    async def step(context: Context):
        await asyncio.sleep(delay)
        seen = context.state["notes"]
        context.update(notes=[name])
        return seen

    return Function(step, name=name, **options)


@pytest.fixture(params=["run", "compiled", "checkpointed"])
def finish(request):
    """Runs a workflow to its end in one of three ways, and gives its typed keys and its entries' values."""

    def finish(flow, **initial):
        if request.param == "run":
            run = flow.run("t", initial=initial)
            state, workspace = run.state, run.workspace
        else:
            graph = flow.compile(InMemorySaver() if request.param == "checkpointed" else None)
            state = graph.invoke({"task": "t", **initial}, THREAD)
            workspace = Workspace(state["workspace"])
        return state, {path: entry.value for path, entry in workspace.items()}

    return finish


def test_agents_write_through_reducers_and_read_keys_in_their_prompts(finish):
    judge = ScriptedModel([{"buy": True}])
    flow = Pipeline(state=Research)
    flow.add("web", Function(lambda _: ["from the web"], writes="notes"))
    flow.add("files", Function(lambda _: ["from files"], writes="notes"))
    agent = Agent("judge", model=judge, reads=["notes"], output=Verdict, writes="verdict", input=lambda _: "Judge.")
    state, _ = finish(flow.add("judge", agent, needs=["web", "files"]), notes=["given"])
    assert (state["notes"], state["verdict"]) == (["given", "from files", "from the web"], Verdict(buy=True))
    assert all(each in prompt_of(judge.requests[0]) for each in state["notes"])


def test_a_tool_updates_the_state(finish):
    def count(n: int, context: Context):
        """Counts."""
        context.update(total=n)
        return n

    model = ScriptedModel([[tool_call("count", n=2), tool_call("count", n=3)], "done"])
    assert finish(Agent("a", model=model, tools=[count], state=Research), total=1)[0]["total"] == 6


def test_a_tool_that_is_replayed_or_that_fails_counts_once_or_never():
    def count(n: int, context: Context):
        """Counts."""
        context.update(total=n)
        return 1 // (n - 5)

    model = ScriptedModel([[tool_call("count", n=2), tool_call("count", n=5)], "done"])
    run = Agent("a", model=model, tools=[count], state=Research).run("t", budget=Budget(calls=1))
    assert (run.status, run.state["total"]) == ("paused", 0)
    assert run.resume(budget=Budget(calls=2)).state["total"] == 2


def test_updates_of_a_failed_attempt_or_a_failed_rival_do_not_count(finish):
    def flaky(context: Context):
        context.update(notes=[f"try {context.attempt}"])
        assert context.attempt == 2

    loser = Sequential([note("lost"), fails()], name="loser")
    flow = Sequential([Function(flaky, retries=1), Competitive([loser, note("won")], merge=len)], state=Research)
    assert finish(flow)[0]["notes"] == ["try 2", "won"]


def test_a_paused_or_failed_run_shows_only_the_updates_that_count():
    def race(last):
        loser = Sequential([note("lost"), fails()], name="loser")
        return Competitive([loser, Sequential([note("won"), last])], merge=len)

    flow = Sequential([race(str), race(note("asks", approve="before")), fails()], state=Research)
    run = flow.run("t")
    assert run.state["notes"] == ["won", "won"]
    with pytest.raises(RunFailed):
        run.resume({"q1": Approve()})
    assert run.state["notes"] == ["won", "won", "asks"]


@pytest.mark.parametrize("nested", [False, True])
def test_a_pattern_that_is_tried_again_writes_once(finish, nested):
    def score(context: Context):
        context.update(score=context.state.get("score", 0) + 1)

    flow = Sequential([note("a"), score, fails_at_first()], retries=1, state=Research)
    state, _ = finish(Sequential([note("first"), flow]) if nested else flow, notes=["given"])
    assert (state["notes"], state["score"]) == (["given", *["first"] * nested, "a"], 1)


def test_loops_and_nested_patterns_share_the_state(finish):
    inner = Loop(Sequential([note("b")]), until=lambda seen: len(seen) == 3, max_rounds=5)
    state, values = finish(Sequential([note("a"), inner, note("c")], state=Research))
    assert (state["notes"], values["c"]) == ([*"abbbc"], [*"abbb"])


def test_a_pattern_writes_its_own_value_after_its_members(finish):
    inner = Sequential([note("a"), lambda _: ["inner"]], writes="notes")
    assert finish(Sequential([inner, lambda _: ["outer"]], writes="notes", state=Research))[0]["notes"] == [
        "a",
        "inner",
        "outer",
    ]


def test_only_the_steps_of_the_repaired_plan_count(finish):
    def planner(given):
        steps = {"a": [], "b": ["a"], "broken": ["b"]} if isinstance(given, str) else {"a": [], "c": ["a"]}
        plan = {"steps": [{"id": name, "task": name, "agent": name, "needs": it} for name, it in steps.items()]}
        return plan if isinstance(given, str) else plan | {"drop": ["b", "broken"]}

    agents = [note("a"), note("b"), note("c"), Function(fails(), name="broken")]
    state, values = finish(PlanExec(planner=planner, agents=agents, state=Research))
    assert (state["notes"], values["c"]) == (["a", "c"], ["a"])


def random_flow(chance, names, depth):
    name = f"{chance.choice('abcxyz')}{next(names)}"
    if depth == 0 or (depth < 2 and chance.random() < 0.6):
        return note(name, chance.random() / 300)
    members = [random_flow(chance, names, depth - 1) for _ in range(chance.randint(2, 4))]
    if (kind := chance.choice("dddsc")) != "d":
        return Sequential(members, name=name) if kind == "s" else Competitive(members, merge=len, name=name)
    flow = Pipeline(name=name)
    for n, member in enumerate(members):
        flow.add(member.name, member, needs=[each.name for each in members[:n] if chance.random() < 0.4])
    return flow


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))])
def test_each_step_sees_the_same_state_however_the_workflow_is_run(seed):
    flow = Sequential([random_flow(random.Random(seed), iter(range(999)), 2), note("end")], state=Research)
    run, stepped = flow.run("t"), flow.start("t")
    while stepped.status != "done":
        stepped.step()
    compiled = flow.compile(InMemorySaver()).invoke({"task": "t"}, THREAD)
    assert run.state["notes"] == stepped.state["notes"] == compiled["notes"]
    views = [
        {path: entry.value for path, entry in workspace.items()}
        for workspace in (run.workspace, stepped.workspace, Workspace(compiled["workspace"]))
    ]
    assert views[0] == views[1] == views[2]


def test_a_value_that_does_not_fit_fails_the_step_and_names_the_key(finish):
    def wrong(context: Context):
        context.update(notes="one")

    for member, key in [(Function(lambda _: "many", writes="score"), "score"), (wrong, "notes")]:
        with pytest.raises(RunFailed, match=f"does not fit the state's key '{key}'"):
            finish(Sequential([member], state=Research))


def test_misuse_is_refused_before_anything_runs(finish):
    calls = []
    both = [noted(name, calls, lambda _: 1, writes="score") for name in "ab"]
    for flow, cause in [
        (Sequential([noted("a", calls), noted("b", calls, writes="nots")], state=Research), "'nots', which is not"),
        (Sequential([noted("a", calls), Agent("b", reads=["notes"])]), "Pass state="),
        (Competitive(both, merge=len, state=Research), "side by side"),
        (Pipeline(state=Research).add("a", both[0]).add("b", Sequential(both[1:])), "side by side"),
    ]:
        with pytest.raises(UsageError, match=cause):
            finish(flow)
    assert calls == []


def test_a_wrong_initial_state_is_refused():
    for initial, cause in [({"score": "many"}, "key 'score'"), ({"scor": 1}, "not a key"), ({"chat": [1]}, "'chat'")]:
        with pytest.raises(UsageError, match=cause):
            Sequential([str], state=Research).start("t", initial=initial)


def test_two_functions_side_by_side_cannot_update_a_key_with_no_reducer(finish):
    def score(context: Context):
        context.update(score=1)

    with pytest.raises(RunFailed, match="side by side"):
        finish(Pipeline(state=Research).add("a", score).add("b", score))


def test_keys_of_any_type_and_reducers_of_any_kind_hold_through_a_retry(finish):
    class Mixed(WorkflowState):
        when: date
        tags: Annotated[set[str], operator.or_]
        one_by_one: Annotated[list[int], lambda old, item: [*old, item]]
        in_place: Annotated[list[str], operator.iadd]
        optional: Annotated[list[int] | None, lambda old, new: (old or []) + new]

    def write(context: Context):
        context.update(when=date(2020, 1, 1), tags={"a"}, one_by_one=1, in_place=["a"], optional=[1])
        context.update(one_by_one=2)

    nested = Sequential([write, Pipeline().add("write", write)])
    state, _ = finish(Sequential([write, nested, fails_at_first()], state=Mixed, retries=1))
    assert (state["when"], state["tags"], state["one_by_one"]) == (date(2020, 1, 1), {"a"}, [1, 2] * 3)
    assert (state["in_place"], state["optional"]) == (["a"] * 3, [1] * 3)


def test_messages_keep_their_reducer(finish):
    def say(context: Context):
        context.update(chat=[("user", f"after {len(context.state['chat'])}")])

    state, _ = finish(Sequential([say, Sequential([say, say])], state=Research))
    assert [message.text for message in state["chat"]] == ["after 0", "after 1", "after 2"]


def test_a_step_that_read_messages_is_not_paid_for_twice():
    def read(context: Context):
        calls.append(len(context.state["chat"]))

    calls, say = [], Function(lambda _: "hello", writes="chat")
    run = Sequential([say, read, note("b", approve="before")], state=Research).run("t")
    assert (run.resume({"q1": Approve()}).status, calls) == ("done", [1])
    graph = Sequential([say], state=Research).compile(InMemorySaver())
    assert [len(graph.invoke({"task": "t"}, THREAD)["chat"]) for _ in range(3)] == [1, 2, 3]


def test_the_state_is_loaded_resumed_and_forked(tmp_path):
    calls = []
    first = noted("a", calls, lambda _: ["a"], writes="notes")
    flow = Sequential([first, Function(lambda _: 1), note("b", approve="before")], state=Research)
    paused = flow.run("t", checkpointer=tmp_path / "runs.db", initial={"notes": ["given"]})
    run = flow.load(paused.id, checkpointer=tmp_path / "runs.db")
    assert run.state["notes"] == ["given", "a"]
    assert run.resume({"q1": Approve()}).state["notes"] == ["given", "a", "b"]
    fork = run.fork(edits={"a": ["mine"]}).resume()
    fork = fork.resume({fork.pending[0].id: Approve()}) if fork.pending else fork
    assert (fork.output, fork.state["notes"], calls) == (["given", "mine"], ["given", "mine", "b"], ["a"])


def test_an_approved_edit_is_what_is_written():
    flow = Sequential([Function(lambda _: ["draft"], writes="notes", approve="after")], state=Research)
    run = flow.run("t")
    assert run.state["notes"] == []
    assert run.resume({"q1": Edit(["mine"])}).state["notes"] == ["mine"]
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD)
    assert graph.invoke(Command(resume=Edit(["mine"])), THREAD)["notes"] == ["mine"]


def test_update_state_of_a_key_is_what_later_steps_see():
    dag = Pipeline().add("b", note("b")).add("c", note("c")).add("d", note("d", approve="before"), needs="b")
    graph = Sequential([note("a"), dag, note("e")], state=Research).compile(InMemorySaver(), interrupt_after=["a"])
    graph.invoke({"task": "t"}, THREAD)
    graph.update_state(THREAD, {"notes": ["outer"]})
    graph.invoke(None, THREAD)
    graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config, {"notes": ["inner"]}, "b")
    graph.invoke(None, THREAD)
    state = graph.invoke(Command(resume=Approve()), THREAD)
    assert state["workspace"]["pipeline/b"]["value"] == ["a", "outer"]
    assert state["workspace"]["pipeline/d"]["value"] == ["a", "outer", "b", "c", "inner"]  # The key as it was edited.
    assert state["notes"] == ["a", "outer", "b", "c", "inner", "d", "e"]


def test_an_edit_of_an_entry_that_was_written_to_a_key_warns_that_the_key_stays(caplog):
    flow = Sequential([Function(lambda _: ["a"], name="a", writes="notes"), note("b")], state=Research)
    graph = flow.compile(InMemorySaver(), interrupt_after=["a"])
    graph.invoke({"task": "t"}, THREAD)
    graph.update_state(THREAD, {"workspace": {"a": {"value": ["mine"]}}})
    state = graph.invoke(None, THREAD)
    assert (state["output"], state["notes"]) == (["a"], ["a", "b"])
    assert "does not change the state's key 'notes'" in caplog.text


def test_a_thread_keeps_its_keys_from_task_to_task():
    graph = Sequential([note("a"), Sequential([note("b")])], state=Research).compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD)
    assert graph.invoke({"task": "t", "notes": ["+"]}, THREAD)["notes"] == [*"ab+ab"]


async def test_as_a_node_of_a_host_graph_it_adds_only_what_it_wrote():
    def child(name):
        return Sequential([note(name + "1"), Sequential([note(name + "2")])], state=Research).compile()

    host = StateGraph(Research).add_node("a", child("a")).add_node("b", child("b")).add_node("c", child("c"))
    host = host.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "c").compile(InMemorySaver())
    given, expected = (
        {"messages": [("user", "t")], "notes": ["0"], "score": 1},
        ["0", "a1", "a2", "b1", "b2", "c1", "c2"],
    )
    assert host.invoke(given, THREAD)["notes"] == expected
    state = await host.ainvoke(given, {"configurable": {"thread_id": "2"}})
    assert (state["notes"], state["output"], state["score"]) == (expected, expected[:-1], 1)


def test_called_inside_a_node_it_gives_its_whole_state_as_any_graph_does():
    child, got = Sequential([note("a")], state=Research).compile(), {}

    def call(state):
        got.update(child.invoke({"task": "t", "notes": ["0"], "score": 1}))

    StateGraph(Research).add_node(call).add_edge(START, "call").compile().invoke({"task": "t"})
    assert (got["notes"], got["score"]) == (["0", "a"], 1)


def test_config_and_store_reach_every_step_of_a_run():
    def who(_):
        return get_store().get(("users",), get_config()["configurable"]["user"]).value

    (store := InMemoryStore()).put(("users",), "ann", {"likes": "tea"})
    for flow in Function(who), Sequential([Pipeline().add("who", who)]):
        assert flow.run("t", config={"configurable": {"user": "ann"}}, store=store).output == {"likes": "tea"}


def test_the_state_is_shown_like_any_entry():
    run = Sequential([note("<a>"), Function(lambda _: 7, name="b", writes="score")], state=Research).run("t")
    assert [entry.updates for entry in run.workspace.values()] == [[("notes", ["<a>"])], [("score", 7)]]
    assert run_data(run)["state"] == {"notes": ["<a>"], "total": 0, "score": 7, "chat": []}
    assert "score" in run._repr_mimebundle_()["text/html"]


def test_a_secret_in_a_key_never_reaches_a_checkpoint():
    def login(_):
        return Login(key="hunter2-hunter2")

    def use(context: Context):
        return len(context.state["login"].key.get_secret_value())

    flow = Sequential([Function(login, writes="login"), use], state=Research)
    assert flow.run("t").output == 15
    with pytest.raises(RunFailed, match=r"secret.*'login'"):
        flow.compile(saver := InMemorySaver()).invoke({"task": "t"}, THREAD)
    Sequential([login, Sequential([lambda given: given])]).compile(saver).invoke({"task": "t"}, THREAD)
    Function(lambda _: {"key": SecretStr("hunter2-hunter2")}).compile(saver).invoke({"task": "t"}, THREAD)
    assert "hunter2" not in str((saver.storage, saver.writes, saver.blobs))


class Replaceable(WorkflowState):
    notes: Annotated[list[str], operator.add]
    log: Annotated[list, add_messages]
    total: Annotated[int | None, operator.add]


def updating(**values):
    def update(text, context: Context):
        context.update(**values)
        return text

    return update


def last_states(flow):
    return flow.run("go").state, flow.compile().invoke({"task": "go"})


def test_an_overwrite_replaces_messages_and_a_key_that_starts_with_no_value():
    first, second = ({"log": Overwrite([HumanMessage(text)]), "total": Overwrite(len(text))} for text in ("a", "bc"))
    flow = Sequential([updating(**first), updating(**second), updating(total=1)], state=Replaceable)
    for state in last_states(flow):
        assert ([message.text for message in state["log"]], state["total"]) == (["bc"], 3)


@pytest.mark.parametrize("updates", [(Overwrite(["a"]), ["b"]), (["a"], Overwrite(["b"])), (Overwrite([]),) * 2])
def test_an_overwrite_beside_another_write_is_refused_and_one_after_it_is_not(updates):
    def pipeline(needs):
        flow = Pipeline(state=Replaceable)
        flow.add("first", updating(notes=updates[0]))
        flow.add("second", Sequential([updating(notes=updates[1])]), needs=needs)
        return flow

    for drive in pipeline([]).run, lambda task: pipeline([]).compile().invoke({"task": task}):
        with pytest.raises(RunFailed, match="one overwrites it while they run side by side"):
            drive("go")
    ran, compiled = last_states(pipeline(["first"]))
    assert ran["notes"] == compiled["notes"] == (updates[1].value if isinstance(updates[1], Overwrite) else ["a", "b"])


class Chosen(Replaceable):
    choice: str


@pytest.mark.parametrize("update", [{"choice": "mine"}, {"notes": Overwrite(["mine"])}])
def test_a_pattern_that_goes_on_after_a_failure_does_not_after_a_clash(update):
    members = [updating(**update), updating(**update)]
    skipping = Sequential([list, Map(members[0], on_failure="skip")], state=Chosen)
    for flow in Competitive(members, merge=len, state=Chosen), skipping:
        for drive in flow.run, lambda task, flow=flow: flow.compile().invoke({"task": task}):
            with pytest.raises(RunFailed, match="side by side"):
                drive("go")
    assert Competitive(members, first=1, state=Chosen).run("go").output == "go"


def test_an_edit_of_a_pattern_in_a_fork_keeps_what_its_steps_wrote(tmp_path):
    def drop_first(context: Context):
        context.update(chat=RemoveMessage(id=context.state["chat"][0].id))

    steps = [updating(notes=Overwrite(["a"]), chat="one"), updating(notes=["b"], chat="two", score=3), drop_first]
    flow = Sequential([updating(notes=["old"]), Sequential(steps, name="inner")], state=Research)
    run = flow.run("go", checkpointer=tmp_path / "runs.db")
    fork = run.fork({"inner": "mine"}).resume()
    assert [it.content for it in run.state["chat"]] == ["two"] and run.state["notes"] == ["a", "b"]
    assert fork.output == "mine" and fork.state == run.state == fork.fork({"inner": "again"}).resume().state


def test_an_edit_of_a_map_in_a_fork_warns_of_the_key_that_keeps_its_items():
    run = Sequential([lambda _: ["ab", "c"], Map(Function(len, writes="total"), name="each")], state=Research).run("go")
    with pytest.warns(UserWarning, match="The edit of 'each' does not change the state's key 'total'"):
        assert run.fork({"each": [5, 5]}).resume().state["total"] == 3


def test_an_edit_of_a_pattern_warns_of_updates_that_another_edit_outdates(recwarn):
    inner = Sequential([Function(len, writes="score"), str], name="inner")
    run = Sequential([str.strip, inner, str.upper], state=Research).run("go")
    assert run.fork({"inner": "mine", "upper": "MINE"}).resume().state["score"] == 2 and not recwarn
    with pytest.warns(UserWarning, match="'inner/len' does not run again"):
        run.fork({"strip": "longer", "inner": "mine"})


class Customer(TypedDict):
    id: int


class Shop(WorkflowState):
    customer: Customer
    customers: Annotated[list[Customer], operator.add]
    stamped: Annotated[list, lambda old, new: [*old, *((uuid4().hex, it) for it in new)]]
    best: Annotated[int, lambda old, new: max(old, new)]


@pytest.mark.parametrize(
    "update", [{"customer": {"id": 1, "tier": "gold"}}, {"customers": [{"id": 1, "tier": "gold"}]}]
)
def test_a_key_that_a_typed_dict_leaves_out_is_warned_of(update):
    with pytest.warns(UserWarning, match="leaves out 'tier'"):
        Sequential([updating(**update)], state=Shop).run("go")


def test_a_reducer_that_makes_up_values_is_warned_of(recwarn):
    assert (
        Sequential([updating(best=2), updating(best=1, customer={"id": "1"})], state=Shop).run("go").state["best"] == 2
    )
    assert not recwarn
    with pytest.warns(UserWarning, match="'stamped' gives another result each time"):
        Sequential([updating(stamped=["a"])], state=Shop).run("go")


def test_an_agents_text_is_its_own_message_and_a_functions_is_a_persons(tmp_path):
    def agent(**options):
        return Agent("bot", model=says("Hello."), **options)

    asks = Function(str.upper, writes="chat")
    flow = Sequential([asks, agent(writes="chat"), Sequential([agent()], name="team", writes="chat")], state=Research)
    for state in last_states(flow):
        assert [it.type for it in state["chat"]] == ["human", "ai", "ai"]
    assert Sequential([agent(), str.upper], writes="chat", state=Research).run("go").state["chat"][0].type == "human"
    run = flow.run("go", checkpointer=tmp_path / "runs.db")
    assert [it.type for it in flow.load(run.id, checkpointer=tmp_path / "runs.db").state["chat"]] == [
        "human",
        "ai",
        "ai",
    ]
    edited = run.fork({"bot": "Mine."}).resume().state["chat"][1]
    assert (edited.type, edited.content) == ("ai", "Mine.")


def test_the_workflows_own_keys_are_not_taken_for_empty():
    def count(context: Context):
        return len(context.state.get("messages", []))

    with pytest.warns(UserWarning, match="never has 'messages'"):
        Sequential([count], state=Research).run("go")
    with pytest.raises(UsageError, match="'messages', which the workflow keeps for itself"):
        Sequential([Function(str, writes="messages")], state=Research).run("go")


def test_a_step_changes_no_part_of_the_state_through_what_it_has_read():
    class Chat(WorkflowState):
        chat: list[AIMessage]
        rows: list[list[float]]

    def spoil(context: Context):
        message = context.state["chat"][0]
        message.id, message.content[0]["text"], message.additional_kwargs["more"] = "other", "other", 1
        context.state["rows"][0][0] = 2.0
        return [context.state["chat"], context.state["rows"]]

    initial = {"chat": [AIMessage([{"type": "text", "text": "Hi"}], id="1")], "rows": [[1.0]]}
    graph = Sequential([spoil], state=Chat).compile()
    assert graph.invoke({"task": "go", **copy.deepcopy(initial)}).items() >= initial.items()
    assert Sequential([spoil], state=Chat).run("go", initial=initial).output == [*initial.values()]


def test_an_object_that_a_value_holds_twice_is_one_object_in_what_a_step_reads():
    class Board(WorkflowState):
        board: dict

    def tick(context: Context):
        board = context.state["board"]
        board["current"]["done"] = True
        return board["all"]

    card = {"done": False}
    state = Sequential([tick], state=Board).compile().invoke({"task": "go", "board": {"all": [card], "current": card}})
    assert (state["output"], card) == ([{"done": True}], {"done": False})
