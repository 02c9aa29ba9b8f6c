"""Does the same things to a compiled workflow and to its twin by hand. All that each scenario yields must be equal."""

import asyncio
import contextlib
import sqlite3
from collections import Counter
from itertools import pairwise, product

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite

from tests.support import twins

TASK = {"task": "t"}


class Driven:
    """One graph on one thread, through the sync or the async methods."""

    def __init__(self, builder, members, saver, is_async, nested):
        self.members, self.saver, self.is_async, self.nested = members, saver, is_async, nested
        (store := InMemoryStore()).put(("users",), "ann", {"likes": "tea"})
        self.graph = builder.compile(saver, store=store)
        self.thread = {"configurable": {"thread_id": type(builder).__name__, "user": "ann"}}
        self.prefix = "shape/" if nested else ""

    def call(self, method, *args, **options):
        if not self.is_async:
            result = getattr(self.graph, method)(*args, **options)
            return list(result) if method in ("stream", "get_state_history") else result

        async def call():
            result = getattr(self.graph, "a" + method)(*args, **options)
            return [each async for each in result] if hasattr(result, "__aiter__") else await result

        return asyncio.run(call())

    def invoke(self, given, config=None, **options):
        """The output, the members' calls, and where the thread then stands."""
        config = {"configurable": self.thread["configurable"] | (config or {}).get("configurable", {})}
        try:
            # Stored in the background, a checkpoint of LangGraph's can show a join that is only filled later.
            output = (self.call("invoke", given, config, **{"durability": "sync"} | options) or {}).get("output")
        except Exception as error:
            if "is down" not in str(error):
                raise
            output = "failed"
        return output, self.members.taken(), self.where()

    def where(self):
        return seen(self.call("get_state", self.thread, subgraphs=True))

    def history(self, config=None):
        return self.call("get_state_history", config or self.thread)[::-1]

    def inner_history(self):
        """The checkpoints of the shape's own graph."""
        if not self.nested:
            return self.history()
        [task] = next(each.tasks for each in self.history() if each.next == ("shape",))
        return self.history(task.state)


def values_of(state):
    """Without a plan's own entries, which the twin keeps in a simpler form."""
    entries = (state or {}).get("workspace") or {}
    entries = entries.value if isinstance(entries, Overwrite) else entries
    # Sorted, since parallel steps of a subgraph are listed in the order in which they end.
    return {path: entries[path]["value"] for path in sorted(entries) if "@" not in path.replace("@merge", "")}


def seen(snapshot):
    inner = [seen(task.state) for task in snapshot.tasks if task.name == "shape" and hasattr(task.state, "next")]
    return sorted(snapshot.next), values_of(snapshot.values), inner


def edit(snapshot):
    """Of the newest entry, or the last by name of several."""
    return {"workspace": {max(values_of(snapshot.values)): {"value": "a(edited)"}}}


def plain_run(it):
    yield it.invoke(TASK)
    yield [seen(each) for each in it.history()]
    yield [seen(each) for each in it.inner_history()]


def breakpoints(it):
    for thread, stops in enumerate([{"interrupt_before": "*"}, {"interrupt_after": "*"}]):
        it.thread["configurable"]["thread_id"] += str(thread)
        yield it.invoke(TASK, **stops)
        for _ in range(12):
            yield it.invoke(None, **stops)
        assert not it.where()[0]


def an_edit_at_each_breakpoint(it):
    for stop, how in product(range(3, 8), ["update_state", "command"]):
        it.thread["configurable"]["thread_id"] += "+"
        for given in [TASK, *[None] * stop]:
            it.invoke(given, interrupt_before="*")
        if not (now := it.call("get_state", it.thread)).next or not values_of(now.values):
            continue
        if how == "command":
            yield it.invoke(Command(update=edit(now)))
            continue
        try:
            it.call("update_state", it.thread, edit(now))
        except Exception as error:
            assert "Ambiguous" in str(error)
            yield "ambiguous"
        else:
            yield it.where(), it.invoke(None)


def replay_from_each_checkpoint(it):
    it.invoke(TASK)
    for snapshot in it.history()[1:] + it.inner_history()[1:] * it.nested:
        yield snapshot.next, it.invoke(None, snapshot.config)


def fork_from_each_checkpoint(it):
    it.invoke(TASK)
    for history in [it.history(), it.inner_history()][: 1 + it.nested]:
        for before, snapshot in pairwise(history):
            if snapshot.next and values_of(snapshot.values):
                fork = it.call("update_state", snapshot.config, edit(snapshot), as_node=before.next[-1])
                lost = [name for name in snapshot.next if name not in it.call("get_state", fork).next]
                if lost and len(before.next) > 1:  # By hand, one must name the other branches' nodes to keep them.
                    fork = it.call(
                        "update_state", snapshot.config, Command(update=edit(snapshot), goto=lost), before.next[-1]
                    )
                yield snapshot.next, it.invoke(None, fork)


def a_node_is_skipped_with_as_node(it):
    it.invoke(TASK)
    for snapshot in it.inner_history():
        if snapshot.next and (name := snapshot.next[-1]) in ("a", "b", "c", "d", "e", "@merge"):
            done = sum(path.startswith(it.prefix + name) for path in values_of(snapshot.values))
            path = it.prefix + f"{name}#{done + 1}".removesuffix("#1")
            if len(snapshot.next) == 1:
                fork = it.call("update_state", snapshot.config, {"workspace": {path: {"value": "a(mine)"}}}, name)
                yield path, it.invoke(None, fork)


def a_failure_then_a_resume(it):
    for name in ["planner", "merge", "c", "last"]:
        it.thread["configurable"]["thread_id"] += "+"
        it.members.failing = {name}
        yield it.invoke(TASK)
        it.members.failing = set()
        yield it.invoke(None)


def an_edit_inside_a_stopped_graph(it):
    it.members.failing = {"merge", "c"}
    if it.invoke(TASK)[0] == "failed":
        it.members.failing, now = set(), it.call("get_state", it.thread, subgraphs=True)
        now = now.tasks[0].state if it.nested else now
        it.call("update_state", now.config, {"workspace": {it.prefix + "b": {"value": "mine"}}}, as_node="b")
        yield it.where(), it.invoke(None)


def durability_exit(it):
    it.members.failing = {"merge", "c", "planner"}
    yield it.invoke(TASK, durability="exit")
    it.members.failing = set()
    yield it.invoke(None, durability="exit")


def each_stream_mode(it):
    shown = {
        "values": values_of,
        "updates": lambda chunk: {node: values_of(update) for node, update in chunk.items()},
        "custom": lambda chunk: chunk.get("from"),
        "tasks": lambda chunk: (chunk["name"], values_of(chunk.get("result")), "input" in chunk),
        "checkpoints": lambda chunk: (sorted(chunk["next"]), values_of(chunk["values"])),
        "debug": lambda chunk: (chunk["type"], chunk["step"], chunk["payload"].get("name")),
    }
    for subgraphs in False, True:
        it.thread["configurable"]["thread_id"] += "+"
        parts = it.call("stream", TASK, it.thread, stream_mode=list(shown), subgraphs=subgraphs, version="v2")
        for mode, show in shown.items():
            chunks = [([n.partition(":")[0] for n in p["ns"]], show(p["data"])) for p in parts if p["type"] == mode]
            # A node that changes no entry still changes our `@progress`, so `values` repeats itself.
            chunks = [repr((ns, sorted(c.items()) if isinstance(c, dict) else c)) for ns, c in chunks if c]
            yield mode, sorted(set(chunks) if mode == "values" else chunks)
    it.thread["configurable"]["thread_id"] += "+"
    yield it.call("invoke", TASK, it.thread, version="v2").value["output"]


def drawn(it):
    for xray in False, True:
        graph = it.call("get_graph", xray=xray)
        yield sorted(graph.nodes), sorted((edge.source, edge.target) for edge in graph.edges)
    yield [name for name, _ in it.graph.get_subgraphs(recurse=True)]


class Spans(BaseCallbackHandler):
    run_inline = True

    def __init__(self):
        self.open, self.ended = {}, Counter()

    def on_chain_start(self, serialized, inputs, *, run_id, name=None, tags=(), **_):
        self.open[run_id] = name if any(tag.startswith("graph:step") for tag in tags) else None

    def on_chain_end(self, outputs, *, run_id, **_):
        self.ended[self.open.pop(run_id)] += 1

    on_chain_error = on_chain_end


def callbacks(it):
    it.call("invoke", TASK, it.thread | {"callbacks": [spans := Spans()]})
    yield spans.open, {name: count for name, count in spans.ended.items() if name}


def events(it):
    async def nodes_started():
        stream = it.graph.astream_events(TASK, it.thread, version="v2")
        starts = [event async for event in stream if event["event"] == "on_chain_start"]
        return Counter(each["name"] for each in starts if any(tag.startswith("graph:step") for tag in each["tags"]))

    if it.is_async:
        yield asyncio.run(nodes_started())


def delete_thread(it):
    it.invoke(TASK)
    it.graph.checkpointer.delete_thread(thread := it.thread["configurable"]["thread_id"])
    yield [each.config for each in it.graph.checkpointer.list(None) if thread in str(each)], it.where()
    yield it.invoke(TASK)


SCENARIOS = [
    plain_run,
    breakpoints,
    an_edit_at_each_breakpoint,
    replay_from_each_checkpoint,
    fork_from_each_checkpoint,
    a_node_is_skipped_with_as_node,
    a_failure_then_a_resume,
    an_edit_inside_a_stopped_graph,
    durability_exit,
    each_stream_mode,
    drawn,
    callbacks,
    events,
    delete_thread,
]
WAYS = [("memory", "sync"), ("memory", "async"), ("sqlite", "sync"), ("postgres", "sync")]


def cases():
    """By default each scenario meets each shape once. PostgreSQL has the nested plan and DAG alone."""
    for (n, scenario), (m, shape), nested in product(enumerate(SCENARIOS), enumerate(twins.SHAPES), [False, True]):
        for number, (saver, how) in enumerate(WAYS):
            is_quick = nested == (n + m) % 2 and number == (1 if scenario is events else (n + m) % 3)
            if saver != "postgres" or (nested and shape in ("plan", "dag")):
                name = f"{scenario.__name__}-{'nested ' * nested}{shape}-{saver}-{how}"
                yield pytest.param(
                    scenario, shape, nested, saver, how, id=name, marks=[pytest.mark.slow] * (not is_quick)
                )


@pytest.fixture
def saver(request):
    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        with contextlib.closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
            yield SqliteSaver(connection)
    else:
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(request.getfixturevalue("postgres_url")) as postgres:
            postgres.setup()
            yield postgres


@pytest.mark.parametrize(("scenario", "shape", "nested", "saver", "how"), list(cases()), indirect=["saver"])
@pytest.mark.sampled
def test_it_behaves_as_the_same_graph_by_hand(scenario, shape, nested, saver, how):
    def observed(build):
        members = twins.Members()
        return scenario(Driven(build(shape, nested, members), members, saver, how == "async", nested))

    for ours, by_hand in zip(observed(twins.ours), list(observed(twins.by_hand)), strict=True):
        assert ours == by_hand
