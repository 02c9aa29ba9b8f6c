"""The workflows behind the stores that release 07cf6f1 wrote, and what is read back from them.

Each model call, tool call and function adds a label of its own to `calls`, so a repeated one shows.
"""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import troupeflow as tf
from troupeflow.graphs.wiring import END
from troupeflow.graphs.wiring import START as FIRST
from troupeflow.nodes.wrapper import run_child
from troupeflow.testing import FunctionModel, tool_call

TASK = "飞书?"
PASSAGE = tf.Source(location="飞书.md", title="价格", page=2, text="每人每月 50 元。")


class Price(BaseModel):
    yuan: int


class Escalate(tf.Workflow):
    """As the release's docs/architecture.md has it."""

    kind = "escalate"

    def __init__(self, cheap, dear, *, enough, **options):
        super().__init__(**options)
        self.enlist(cheap, "cheap")
        self.enlist(dear, "dear")
        self.enough = enough

    def wire(self, graph):
        async def cheap(step):
            step.carry = await run_child(step, "cheap")

        async def dear(step):
            step.carry = await run_child(step, "dear", final=True)

        graph.node("cheap", cheap, runs="cheap")
        graph.node("dear", dear, runs="dear")
        graph.edge(FIRST, "cheap")
        graph.branch("cheap", lambda step: "yes" if self.enough(step.carry.value) else "no", {"yes": END, "no": "dear"})
        graph.edge("dear", END)

    def settings(self):
        return (self.enough,)


@dataclass
class Parts:
    """Makes members that note their calls. While `broken`, the function named "pay" fails."""

    broken: bool = False
    calls: list = field(default_factory=list)

    def model(self, name, reply):
        async def answer(messages):
            said = reply(messages, "\n".join(message.text for message in messages))
            self.calls.append(f"{name}: {[call['args'] for call in said.tool_calls] if is_call(said) else said}")
            return said

        return FunctionModel(answer)

    def says(self, name, reply, **options):
        return tf.Agent(name, model=self.model(name, lambda *_: reply), **options)

    def function(self, name, **options):
        async def step(value):
            if self.broken and name == "pay":
                raise RuntimeError("the bank is closed")
            self.calls.append(f"{name}({value})")
            return f"{name}({value})"

        return tf.Function(step, name=name, **options)

    def search(self):
        async def search(query: str) -> list[tf.Source]:
            """Search."""
            self.calls.append(f"search({query})")
            return [] if query == "do b" else [PASSAGE]

        return search


def is_call(reply):
    return bool(getattr(reply, "tool_calls", None))


def agent(parts, **options):
    def reply(messages, _):
        rounds = sum(message.type == "tool" for message in messages)
        return tool_call("search", query=f"q{rounds}") if rounds < 2 else f"50 元 [{PASSAGE.id[:7]}]"

    return tf.Agent("finder", "Look it up.", model=parts.model("finder", reply), tools=[parts.search()], **options)


def function(parts, **options):
    return parts.function("f", **options)


def sequential(parts, **options):
    def note(price: Price, context: tf.Context):
        parts.calls.append("note")
        context.workspace.write("currency", "CNY")
        return price.yuan

    members = [parts.function("a"), parts.says("price", {"yuan": 50}, output=Price), note, parts.function("z")]
    return tf.Sequential(members, **options)


def pipeline(parts, **options):
    flow = tf.Pipeline(**options).add("a", parts.function("a")).add("b", parts.says("b", "B"), needs=["a"])
    return flow.add("c", parts.function("c"), needs=["a"]).add("d", parts.function("d"), needs=["b", "c"])


def loop(parts, **options):
    return tf.Loop(parts.function("f"), until=lambda text: text.count("f(") == 3, max_rounds=5, **options)


def vote(parts, **options):
    rivals = [parts.says(name, {"yuan": yuan}, output=Price) for name, yuan in zip("xyz", (40, 50, 50), strict=True)]
    return tf.Competitive(rivals, merge="vote", **options)


def fusion(parts, **options):
    lead = parts.model("lead", lambda *_: "X and Y")
    rivals = [parts.says("x", "X"), parts.says("turned_down", "W", check=str.islower, retries=0), parts.says("y", "Y")]
    return tf.Competitive(rivals, merge="fusion", lead=lead, **options)


def first(parts, **options):
    async def never(_):
        await asyncio.sleep(60)

    rivals = [parts.says("x", "X"), parts.says("y", "Y"), never]
    return tf.Competitive(rivals, first=2, merge=parts_of, **options)


def parts_of(results):
    return "+".join(sorted(results.values()))


def plan_exec(parts, **options):
    def work(messages, text):
        task = text.partition("<your_step>\n")[2].partition("\n</your_step>")[0]
        if not task:
            return "the report"
        return f"{task}: 50 元" if messages[-1].type == "tool" else tool_call("search", query=task)

    def lead(messages, _):
        if '"drop"' in messages[0].text:
            return {"steps": [{"id": "b", "task": "redo b", "needs": ["a"]}]}
        if '"steps"' not in messages[0].text:
            return "The search found nothing."
        return {"steps": [{"id": "a", "task": "do a"}, {"id": "b", "task": "do b", "needs": ["a"]}]}

    model, planner = parts.model("worker", work), parts.model("planner", lead)
    return tf.PlanExec(tools=[parts.search()], model=model, planner=planner, **options)


def plan_approval(parts, approve=(), **options):
    return plan_exec(parts, approve=["plan", *([approve] if approve else [])], **options)


def team(parts, **options):
    steps = [{"id": name, "task": f"do {name}", "agent": name} for name in "xy"]
    model = parts.model("writer", lambda *_: "the report")
    return tf.PlanExec(
        agents=[parts.says("x", "X"), parts.function("y")], plan={"steps": steps}, model=model, **options
    )


def reflexion(parts, **options):
    actor = tf.Agent("actor", model=parts.model("actor", lambda _, text: "short" if "Cut it" in text else "lengthy"))
    judge = parts.model("judge", lambda _, text: {"lesson": "Cut it", "passed": "lengthy" not in text})
    return tf.Reflexion(actor, judge=judge, **options)


def rewoo(parts, **options):
    steps = [{"id": f"E{n}", "tool": "search", "args": {"query": f"q{n}"}} for n in (1, 2)]
    model = parts.model("model", lambda messages, _: {"steps": steps} if '"args"' in messages[0].text else "50 元")
    return tf.ReWOO(tools=[parts.search()], model=model, **options)


def role_play(parts, **options):
    def turn(messages):
        return sum(message.type == "ai" for message in messages)

    instructions = ["Instruction: find the price.", "Instruction: write a summary of it all.", "<TASK_DONE>"]
    solutions = ["Solution: 50 元.", "Solution: it is cheap for small teams."]
    return tf.RolePlay(
        "analyst",
        "manager",
        specify=parts.model("specifier", lambda *_: "Price 飞书."),
        user_model=parts.model("manager", lambda messages, _: instructions[turn(messages)]),
        assistant_model=parts.model("analyst", lambda messages, _: solutions[turn(messages)]),
        **options,
    )


def router(parts, **options):
    choose = parts.model("chooser", lambda *_: {"reason": "It needs facts.", "route": "look"})
    return tf.Router({"guess": parts.says("guess", "no idea"), "look": agent(parts)}, choose=choose, **options)


def workflow_as_tool(parts, **options):
    def reply(messages, _):
        return f"got {messages[-1].text}" if messages[-1].type == "tool" else tool_call("helper", task="t")

    helper = tf.Sequential([parts.says("h", "H"), parts.function("g")], name="helper", description="Helps.")
    return tf.Agent("boss", model=parts.model("boss", reply), tools=[helper], **options)


def nested(parts, **options):
    inner = tf.Competitive([loop(parts), pipeline(parts)], merge=parts_of, name="both")
    return tf.Sequential([agent(parts), tf.Sequential([inner, parts.function("z")], name="inner")], **options)


def escalate(parts, **options):
    return Escalate(parts.says("cheap", "hm"), parts.says("dear", "SURE"), enough=str.isupper, **options)


PATTERNS = {
    build.__name__: build
    for build in (
        *(agent, function, sequential, pipeline, loop, vote, fusion, first, plan_exec, plan_approval, team),
        *(reflexion, rewoo, role_play, router, workflow_as_tool, nested, escalate),
    )
}


def finish_run(run):
    run.resume(budget=tf.Budget(calls=100))
    while run.pending:
        run.resume({question.id: tf.Approve() for question in run.pending})
    return to_jsonable_python(run.output)


def read_run(run):
    def entry(it):
        names = "value", "input", "author", "reads", "version", "usage", "sources", "details"
        return {name: getattr(it, name) for name in names} | {"class": type(it.value).__name__}

    names = "id", "status", "task", "plan", "usage", "sources", "pending", "events"
    seen = {name: getattr(run, name) for name in names}
    seen["workspace"] = [(path, entry(it), read_messages(it.messages)) for path, it in run.workspace.items()]
    seen["messages"] = {event.step: read_messages(run.messages(event.step)) for event in run.events if event.step}
    seen["report"] = run.report() if run.status == "done" else None
    return to_jsonable_python(seen)


def read_messages(messages):
    return [(message.type, message.text, getattr(message, "tool_calls", None)) for message in messages]


@dataclass
class Thread:
    """`before` is what the release was given, in order: inputs, and the paths of steps whose question it approved."""

    build: Callable
    before: tuple = ({"task": TASK},)
    hosted: bool = False
    stop_before: tuple = ()

    def graph(self, parts, saver):
        flow = self.build(parts)
        if not self.hosted:
            return flow.compile(saver)

        def greet(_):
            parts.calls.append("greet")
            return {"messages": [("user", "in yuan")]}

        host = StateGraph(MessagesState).add_sequence([("greet", greet), ("flow", flow.compile())])
        return host.add_edge(START, "greet").compile(saver)


def chain(**options):
    return lambda parts: tf.Sequential([agent(parts), parts.function("pay", **options), parts.function("z")])


def two_questions(parts):
    both = tf.Pipeline().add("x", parts.function("x", approve="before"))
    return tf.Sequential([parts.function("a"), both.add("y", parts.says("y", "Y", approve="after"))])


def one_then_another(parts):
    return tf.Sequential([parts.function(name, approve="after") for name in "ab"] + [parts.function("z")])


def deep_question(parts):
    body = tf.Sequential([parts.function("f"), parts.function("g", approve="before")])
    return tf.Sequential(
        [agent(parts), tf.Loop(body, until=lambda text: text.count("g(") == 2, max_rounds=3), parts.function("z")]
    )


def chat(parts):
    model = parts.model("chat", lambda messages, _: "/".join(message.text for message in messages[-3:]))
    return tf.Sequential([tf.Agent("chat", model=model), parts.function("send", approve="before")])


def said(text):
    return {"messages": [("user", text)]}


THREADS = {
    "finished": Thread(chain()),
    "failed": Thread(chain()),
    "breakpoint": Thread(chain(), stop_before=("pay",)),
    "before": Thread(chain(approve="before")),
    "after": Thread(chain(approve="after")),
    "plan": Thread(plan_approval),
    "replan": Thread(plan_approval, ({"task": TASK}, None)),
    "two_questions": Thread(two_questions),
    "one_of_two_answered": Thread(two_questions, ({"task": TASK}, "pipeline/x")),
    "second_question": Thread(one_then_another, ({"task": TASK}, "a")),
    "nested": Thread(deep_question),
    "nested_second_round": Thread(deep_question, ({"task": TASK}, None)),
    "second_turn": Thread(chat, (said("one"), "send", said("two"))),
    "hosted": Thread(chain(approve="before"), (said(TASK),), hosted=True),
    "hosted_plan": Thread(plan_approval, (said(TASK), None), hosted=True),
    **{
        f"end_of_{name}": Thread(lambda parts, build=build: build(parts, approve="after"))
        for name, build in PATTERNS.items()
        if build is not plan_approval
    },
}
# Each thread was stored through `compile("file.db")` and through a saver of the user's own, which a host needs.
STORED_THREADS = [
    (name, kind)
    for name, thread in THREADS.items()
    for kind in ("file", "saver")
    if not (thread.hosted and kind == "file") and not (name.startswith("end_of_") and kind == "saver")
]


@contextlib.contextmanager
def opened_thread(name, kind, parts, path):
    with contextlib.closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        graph = THREADS[name].graph(parts, str(path) if kind == "file" else SqliteSaver(connection))
        yield graph, {"configurable": {"thread_id": f"{name}-{kind}"}}


def approval(interrupts, step=None):
    return Command(resume={it.id: tf.Approve() for it in interrupts if step in (None, it.value["step"])})


def finish_thread(graph, config, asked):
    """`asked` holds the ids of the open interrupts as the release gave them out, which an application has kept."""
    result = graph.invoke(Command(resume=dict.fromkeys(asked, tf.Approve())) if asked else None, config)
    for _ in range(5):
        if "__interrupt__" in result:
            result = graph.invoke(approval(result["__interrupt__"]), config)
    return read_values(result)


def read_values(values):
    seen = {"output": values.get("output"), "messages": read_messages(values.get("messages", []))}
    return to_jsonable_python(seen | {"workspace": {k: it["value"] for k, it in values.get("workspace", {}).items()}})


def read_thread(graph, config):
    """All but the names of the nodes, which are not the user's."""
    state = graph.get_state(config)
    return to_jsonable_python(
        {
            "values": state.values | {"messages": read_messages(state.values["messages"])},
            "waits": bool(state.next),
            "interrupts": [(it.id, it.value) for it in state.interrupts],
            "history": [
                (past.config["configurable"]["checkpoint_id"], past.metadata["step"], read_values(past.values))
                for past in graph.get_state_history(config)
            ],
        }
    )
