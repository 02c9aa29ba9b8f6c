"""An edit that was typed as JSON keeps every type."""

import dataclasses
import datetime
import enum
import json
from decimal import Decimal
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, Field

from tests.views.flows import function
from troupeflow import Competitive, Sequential, UsageError
from troupeflow.views.edits import typed_answers, typed_edits
from troupeflow.views.wording import value_text


class Price(BaseModel):
    dollars: float


class Offer(BaseModel, strict=True):
    anything: Any
    day: datetime.date = Field(alias="Day")


class Size(enum.Enum):
    SMALL = 7
    LARGE = 8


class Point(NamedTuple):
    x: float
    y: Size


@dataclasses.dataclass
class Box:
    price: Price


SHAPES = [
    lambda n: [Price(dollars=1), Price(dollars=n)],
    lambda n: {"a": Price(dollars=n), "b": "text"},
    lambda n: {1: "one", n: "other"},
    lambda n: {n: Price(dollars=1)},
    lambda n: {"kept": 1.0, "huge": 2**70, "edited": n, "pair": (1, 2.0)},
    lambda n: Offer(anything=[Price(dollars=n)], Day=datetime.date(2020, 1, n)),
    lambda n: (Point(n + 0.0, Size(n)), Decimal(n), {n}, None),
    lambda n: [Box(Price(dollars=n))],
]


def edited(value):
    return json.loads(value_text(value).replace("7", "8").replace(str(2**70).replace("7", "8"), str(2**70)))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_fork_and_an_answer_get_the_types_that_the_step_gave(shape):
    run = Sequential([function("make", lambda _: shape(7))]).run("go")
    fork = run.fork(typed_edits(run, {"make": edited(shape(7))}))
    asked = Sequential([function("make", lambda _: shape(7), approve="after")]).run("go")
    asked.resume(typed_answers(asked, {"q1": {"action": "edit", "value": edited(shape(7))}}))
    assert repr(fork.exact_value("make")) == repr(asked.exact_value("make")) == repr(shape(8))


def test_added_items_are_like_the_others_and_a_wrong_one_is_refused():
    run = Sequential([function("make", lambda _: {1: [Price(dollars=1)]})]).run("go")
    given = {"1": [{"dollars": 2}, {"dollars": 1.0}], "2": [{"dollars": 3}]}
    assert typed_edits(run, {"make": given})["make"] == {1: [Price(dollars=2), Price(dollars=1)], 2: [Price(dollars=3)]}
    for wrong in {"1": [{"dollars": "many"}]}, {"x": []}:
        with pytest.raises(UsageError, match="this edit is not a"):
            typed_edits(run, {"make": wrong})


def test_a_merge_keeps_its_class():
    rivals = Competitive([function(name, lambda _: Price(dollars=7)) for name in "ab"], merge="vote", name="panel")
    run = Sequential([rivals, function("double", lambda price: price.dollars * 2)]).run("go")
    assert run.fork(typed_edits(run, {"panel/@merge": {"dollars": 8}})).resume().output == 16


def test_an_item_added_to_an_empty_list_is_like_those_in_the_lists_beside_it():
    one, two = Price(dollars=1), Price(dollars=2)
    run = Sequential([function("by_key", lambda _: {"a": [], "b": [one]}), function("rows", lambda _: [[], [one]])])
    given = {"a": [{"dollars": 2}], "b": [{"dollars": 1.0}], "c": [{"dollars": 2}]}
    edits = typed_edits(run.run("go"), {"by_key": given, "rows": list(given.values())})
    assert edits == {"by_key": {"a": [two], "b": [one], "c": [two]}, "rows": [[two], [one], [two]]}


def test_an_item_added_to_an_empty_list_gets_the_type_of_the_return_annotation():
    class Item(BaseModel):
        price: int

    def find(task) -> list[Item]:
        return []

    run = Sequential([find, lambda items: [item.price for item in items]]).run("task")
    assert run.fork({"find": [{"price": 3}]}).resume().output == [3]
