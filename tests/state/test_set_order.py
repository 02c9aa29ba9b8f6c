"""A set inside a model has another order in each process. That alone repeats no call."""

import dataclasses
import operator
import os
import random
import subprocess
import sys
from typing import Annotated, NamedTuple

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field, RootModel

from troupeflow import Agent, Approve, Context, Function, Sequential, WorkflowState
from troupeflow.engine import reads
from troupeflow.state.secrets import known_secrets
from troupeflow.state.values import encode, fingerprint, fingerprint_in_any_order, in_one_order, with_sets_sorted
from troupeflow.testing import FunctionModel

PROGRAM = """
import sys
from langchain_core.messages import AIMessage
from langgraph.types import interrupt
from pydantic import BaseModel, Field, field_serializer
from troupeflow import Agent, Answer, Context, Sequential, WorkflowState
from troupeflow.testing import FunctionModel

class Item(BaseModel):
    tags: set[str]

class Odd(BaseModel):
    shown_sorted: set[str] = set("abcdefg")
    hidden: set[str] = Field(exclude=True)
    nested: set[frozenset[str]] = {frozenset("abcdefg"[n:]) for n in range(5)}
    _sorted = field_serializer("shown_sorted")(lambda self, value: sorted(value))

class State(WorkflowState):
    item: Item
    odd: dict[int, Odd]

def put(_, context: Context):
    context.update(item=Item(tags=set("abcdefg")), odd={1: Odd(hidden=set("abcdefg"))})

def look(_, context: Context):
    print("look")
    return len(context.state["item"].tags), len(context.state["odd"])

def ask() -> str:
    "Ask a person."
    return interrupt("Go on?")

def reply(messages):
    print("model")
    if "pause" in messages[-1].text:
        return AIMessage("", tool_calls=[{"name": "ask", "args": {}, "id": "1"}])
    return '{"tags": ["a", "b", "c", "d", "e", "f", "g"]}'

agent = Agent("agent", model=FunctionModel(reply), tools=[ask], reads=["item", "odd"], output=Item)
flow = Sequential([put, look, agent], state=State)
if sys.argv[1] == "1":
    flow.run("first turn", checkpointer="runs.db", thread="t")
    flow.run("pause", checkpointer="runs.db", thread="t", run_id="r")
else:
    run = flow.load("r", checkpointer="runs.db")
    run.resume({run.pending[0].id: Answer("yes")})
    print(run.status)
"""


class Pair(NamedTuple):
    name: str
    ids: frozenset[int]


@dataclasses.dataclass
class Box:
    ids: set[int]


class Ids(RootModel[set[int]]):
    pass


class Order(BaseModel):
    ids: set[int] = Field(serialization_alias="Ids")
    ranking: list[int] = []
    by_name: dict[str, set[int]] = {}
    inner: list[Box | Pair | Ids] = []


class State(WorkflowState):
    orders: Annotated[list[Order], operator.add]


@pytest.mark.slow
def test_a_resume_in_another_process_repeats_no_step_and_no_model_call(tmp_path):
    (tmp_path / "flow.py").write_text(PROGRAM)

    def printed(seed):
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "flow.py", seed], cwd=tmp_path, env=env, text=True).split()

    assert printed("1") == ["look", "model", "look", "model"]
    assert printed("2") == ["model", "done"]


@pytest.mark.parametrize("seed", range(20))
def test_only_the_order_of_sets_is_ignored(seed):
    chance = random.Random(seed)
    numbers = [1024 * n for n in chance.sample(range(50), 4)]  # They collide, so a set keeps a trace of their order.

    def stored(ids, ranking):
        inner = [Box(set(ids)), Pair("a", frozenset(ids)), Ids(set(ids))]
        order = Order(ids=set(ids), ranking=ranking, by_name={"a": set(ids)}, inner=inner)
        return {"orders": (order, Box(set(ids)))}

    def compared(value):
        return fingerprint_in_any_order(value), str(in_one_order(encode(value)))

    first, same = stored(numbers, numbers), stored(numbers[::-1], numbers)
    assert encode(first) != encode(same)
    assert compared(first) == compared(same)
    for other in (stored(numbers, numbers[::-1]), stored([*numbers[1:], 1], numbers)):
        assert all(map(operator.ne, compared(first), compared(other)))


@pytest.mark.parametrize("was_sorted", [False, True])
def test_a_read_that_an_earlier_release_recorded_still_holds(was_sorted, tmp_path, monkeypatch):
    looked = []

    def as_then(value):
        data = encode(value)
        return fingerprint(with_sets_sorted(data, data) if was_sorted else data, typed=True)

    def put(_, context: Context):
        context.update(orders=[Order(ids={8, 1})])

    def look(_, context: Context):
        looked.append(list(context.state["orders"][0].ids))

    flow = Sequential([put, look, Function(str, approve="before")], state=State)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(reads, "fingerprint_in_any_order", as_then)
        flow.run("go", checkpointer=tmp_path / "runs.db", run_id="r")
    run = flow.load("r", checkpointer=tmp_path / "runs.db")
    before = len(looked)
    run.resume({run.pending[0].id: Approve()})
    assert (run.status, before, len(looked)) == ("done", 1, 1)


def test_a_list_in_another_order_beside_a_set_reaches_the_model():
    prompts = []

    def put(ranking, context: Context):
        context.update(orders=[Order(ids={8, 1}, ranking=ranking)])

    def reply(messages):
        prompts.append(messages[-1].text)
        return AIMessage("Done.")

    rank = Function(lambda _: [1, 2], name="rank")
    run = Sequential([rank, put, Agent("agent", model=FunctionModel(reply), reads=["orders"])], state=State).run("go")
    run.fork({"rank": [2, 1]}).resume()
    assert ['"ranking": [2, 1]' in prompt for prompt in prompts] == [False, True]


class Account(BaseModel):
    ids: set[int] = {8, 1}
    api_key: str = "the first key"
    hidden: set[int] = Field({1}, exclude=True)


class Accounts(WorkflowState):
    account: Account


@pytest.mark.parametrize("change", [{"ids": {8, 2}}, {"api_key": "another"}, {"hidden": {2}}])
def test_any_change_beside_a_set_reaches_the_step_that_reads_it(change, tmp_path):
    def look(_, context: Context):
        return repr(context.state["account"])

    flow = Sequential([look], state=Accounts)
    for account in Account(), Account(**change):
        run = flow.run("go", initial={"account": account}, checkpointer=tmp_path / "runs.db", reuse=True)
    assert list(run.reruns) == ["look"]
    assert "the first key" not in known_secrets()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_batch_knows_its_task_again_with_a_set_in_another_order(tmp_path):
    calls = []
    flow = Sequential([Function(lambda task: calls.append(task), name="note")], state=Accounts)
    for account in Account(ids=[0, 8]), Account(ids=[8, 0]):
        flow.batch([account], ids=["a"], initial={"account": account}, checkpointer=tmp_path / "runs.db")
    assert len(calls) == 1
