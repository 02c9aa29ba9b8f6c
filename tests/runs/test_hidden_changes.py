"""What bears on a step from outside its own code. In each source, «old|new» marks an edit."""

import re
import warnings

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.store.memory import InMemoryStore

from tests.support.sources import load
from troupeflow import Agent, Context, Function, Map, Sequential, UsageError
from troupeflow.runs import changes
from troupeflow.testing import FunctionModel, tool_call

EDIT = re.compile(r"«([^|»]*)\|([^»]*)»")
PRELUDE = """
import collections, heapq, queue, random
from pydantic import BaseModel
from troupeflow import *
from troupeflow.testing import *
echo, task, how = FunctionModel(lambda messages: messages[0].text), "t", {}
"""
VERDICT = """
class V(BaseModel):
    score: int
    def ok(self): return self.score >= «5|8»
class S(WorkflowState):
    v: V
def judge(_): return V(score=6)
"""
METHODS = {
    "input": ("flow = Sequential([judge, lambda v: v.ok()])", False),
    "task": ("task, flow = [V(score=6)], Map(lambda v: v.ok())", [False]),
    "workspace": ("def f(c: Context): return c.workspace['judge'].value.ok()\nflow = Sequential([judge, f])", False),
    "state and instructions": (
        "how = {'initial': {'v': V(score=6)}}\n"
        "flow = Agent('a', lambda c: str(c.state['v'].ok()), model=echo, state=S)",
        "False",
    ),
    "until": (
        "task = V(score=6)\nflow = Sequential([Loop(lambda v: v.model_copy(update={'score': v.score + 1}), "
        "until=lambda v: v.ok(), max_rounds=3), lambda v: v.score])",
        8,
    ),
    "over": ("flow = Sequential([judge, Map(str, over=lambda v: [v.ok()])])", ["False"]),
    "input=": ("flow = Sequential([judge, Sequential([str], input=lambda w: w['judge'].value.ok())])", "False"),
    "failure": ("task, flow = [V(score=6)], Map(lambda v: 1 / (not v.ok()), on_failure='skip')", [1]),
}
SHARED = {
    "list": ("G = []", "G.append(t)", "G", ["t"]),
    "variable": ("G = None", "global G; G = t", "G", "t"),
    "groups": ("G = collections.defaultdict(list)", "G[t].append(1)", "dict(G)", {"t": [1]}),
    "conversation": ("G = []", "G.append(t)", "G.append('u') or G", ["t", "u"]),
    "through a getter": ("G = []\ndef get(): return G", "get().append(t)", "get()", ["t"]),
    "queue": ("G = queue.Queue()", "G.put(t)", "G.qsize()", 1),
    "heap": ("G = []", "heapq.heappush(G, t)", "G", ["t"]),
    "seeded draws": ("G = random.Random(1)", "G.random()", "round(G.random(), 2)", 0.85),
}


def reused(source):
    """Each version is loaded anew, as another process would."""
    saver = InMemorySaver()
    for side in (r"\1", r"\2"):
        app = load(PRELUDE + EDIT.sub(side, source))
        run = app.flow.run(app.task, checkpointer=saver, reuse=True, **app.how)
    assert run.parent
    return run


@pytest.mark.parametrize("name", METHODS)
def test_an_edited_method_of_a_value_is_seen(name):
    source, expected = METHODS[name]
    assert reused(VERDICT + source).output == expected


def test_an_edited_method_is_stale_and_spares_an_agent_that_sees_only_json():
    app = load(PRELUDE + EDIT.sub(r"\1", VERDICT))
    flow = Sequential([Function(lambda v: v.ok(), name="gate"), Agent("a", model=app.echo)])
    run = flow.run(app.V(score=6))
    told = Agent("told", model=app.echo).run(app.V(score=6))
    assert run.fork().resume().reruns == {}
    app.V.ok = lambda self: self.score > 5
    assert (run.stale, told.stale) == (["gate"], [])
    assert run.fork().resume().reruns == {"gate": "the class `V` of a value that it uses changed"}


def test_a_mended_input_function_is_tried_again():
    assert reused("task, flow = [1], Map(Function(str, input=lambda w: «1 / 0|1»), on_failure='skip')").output == ["1"]


@pytest.mark.parametrize("name", SHARED)
def test_steps_that_share_a_variable_run_again_together(name):
    start, write, read, expected = SHARED[name]
    run = reused(f"{start}\ndef a(t):\n  {write}\ndef b(_): return [«1|2», {read}]\nflow = Sequential([a, b])")
    assert run.output == [2, expected] and run.reruns["a"] == "it changes `G`, which a step reads"


def test_the_reader_of_a_shared_variable_is_not_said_to_be_edited_and_a_new_writer_reaches_it():
    steps = "G = []\ndef a(t): return G.append(t) or t\ndef b(_): return len(G)\n"
    run = reused(steps + "flow = Sequential([a, b])")
    assert (run.output, run.reruns["b"]) == (1, "it reads `G`, which a step changes")
    assert reused(steps + "flow = Sequential([«|a, »b])").output == 1


@pytest.mark.parametrize("use", ["L.append(t)", "if t not in D: D[t] = 1", "if C is None: C = [1]"])
def test_a_log_or_a_cache_ties_no_steps_together(use):
    shared = f"L, D, C = [], {{}}, None\ndef h(t):\n  global C\n  {use}\n  return D.get(t), C\n"
    run = reused(shared + "def a(t): return str(h(t))\ndef b(t): return h(t), «1|2»\nflow = Sequential([a, b])")
    assert run.reruns == {"b": "its code changed"}


def test_resuming_in_another_process_says_that_a_variable_is_lost(monkeypatch):
    app = load(PRELUDE + "G = []\ndef a(t): G.append(t)\nflow = Sequential([a, lambda _: len(G)])")
    run = app.flow.start("t", checkpointer=(saver := InMemorySaver())).step()
    monkeypatch.setattr(changes, "_PROCESS_BEGAN", run.events[-1].time + 1)
    with pytest.warns(UserWarning, match="'a': it changed `G`"):
        app.flow.load(run.id, checkpointer=saver).resume()


def test_another_config_runs_again_what_may_read_it():
    def orders(_):
        return get_config()["configurable"]["user"]

    flow, saver = Sequential([Agent("a", model=FunctionModel(lambda _: "a")), orders]), InMemorySaver()

    def run(**settings):
        return flow.run("t", checkpointer=saver, reuse=True, config={"configurable": settings})

    assert (run(user="ann").output, run(user="ann").reruns) == ("ann", {})
    bob = run(user="bob")
    assert (bob.output, bob.reruns) == ("bob", {"orders": "its `config` changed"})
    assert flow.load(bob.id, checkpointer=saver).fork().resume().reruns == {}
    run(user="bob", token="one")
    assert "holds a secret" in run(user="bob", token="two").reruns["orders"]


def test_deps_and_a_store_are_compared_or_warned_of():
    class User(str):
        def fingerprint_parts(self):
            return str(self)

    def greet(context: Context):
        return f"hello {context.deps}"

    def twice(fn, first, second):
        how = {"checkpointer": InMemorySaver(), "reuse": True}
        Function(fn).run("t", **how, **first)
        return Function(fn).run("t", **how, **second).output

    with pytest.warns(UserWarning, match="without comparing `deps`.*'greet'"):
        twice(greet, {"deps": "ann"}, {"deps": "bob"})
    with pytest.warns(UserWarning, match="without comparing `store`"):
        twice(lambda _: get_store().get(("a",), "k"), store := {"store": InMemoryStore()}, store)
    with warnings.catch_warnings(action="error"):
        assert twice(greet, {"deps": User("ann")}, {"deps": User("bob")}) == "hello bob"
        twice(str, {"deps": "ann"}, {"deps": "bob", **store})


class Busy(Exception):
    status_code = 503


@pytest.mark.parametrize(("error", "expected"), [(ConnectionResetError, ["a"]), (Busy, ["a"]), (KeyError, [])])
def test_a_functions_outage_is_not_kept_though_it_is_wrapped(error, expected, tmp_path):
    def fetch(item):
        if not (tmp_path / "up").exists():
            raise RuntimeError("no page") from error()
        return item

    run = Map(fetch, on_failure="skip").run(["a"])
    (tmp_path / "up").touch()
    assert (run.output, run.fork().resume().output) == ([], expected)


def test_an_answer_without_a_tool_that_was_down_is_not_kept(tmp_path):
    def fetch():
        """The page."""
        if not (tmp_path / "up").exists():
            raise TimeoutError
        return "the page"

    model = FunctionModel(lambda said: said[-1].text if said[-1].type == "tool" else tool_call("fetch"))
    run = Agent("a", model=model, tools=[fetch]).run("t")
    (tmp_path / "up").touch()
    fork = run.fork().resume()
    assert fork.output == "the page" and "its tool 'fetch' had failed" in fork.reruns["a"]


def test_a_fork_refuses_another_task():
    with pytest.raises(UsageError, match="keeps its run's task"):
        Function(str).run("t").fork(task="u")


def test_a_step_that_sets_an_attribute_over_a_default_runs_again_with_its_reader():
    source = "class A:\n  k = None\nG = A()\ndef fill(t): G.k = t\nflow = Sequential([fill, lambda _: [«1|2», G.k]])"
    assert reused(source).output == [2, "t"]
