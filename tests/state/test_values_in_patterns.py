"""Ordinary Python, NumPy and pandas values, on their way through patterns and batches."""

import itertools
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import TypedDict

import numpy as np
import pytest
from pydantic import BaseModel

from troupeflow import (
    Competitive,
    Context,
    Edit,
    Function,
    Loop,
    Map,
    Reflexion,
    Sequential,
    UsageError,
    Vote,
    WorkflowState,
)


@dataclass
class Draft:
    score: int


class Row(BaseModel):
    n: int


class Line(TypedDict):
    price: Decimal
    count: int


def line(_):
    return {"price": Decimal("19.90"), "count": 2}


def total(line: Line):
    return line["price"] * line["count"]


def year(day: datetime):
    return day.year


def giving(*values):
    return [Function(lambda _, value=value: value, name=f"m{n}") for n, value in enumerate(values)]


def test_a_merge_gets_the_types_that_it_asks_for():
    def cheapest(prices: dict[str, Decimal]):
        return min(prices, key=prices.get)

    assert Competitive(giving(Decimal(120), Decimal(95)), merge=cheapest).run("x").output == "m1"


def test_conditions_and_keys_get_the_types_that_they_ask_for():
    def improve(draft: Draft):
        return Draft(draft.score + 1)

    def is_good(draft: Draft):
        return draft.score > 1

    def points(draft: Draft):
        return range(draft.score)

    loop = Loop(improve, until=is_good, max_rounds=5, check=is_good)
    assert Sequential([loop, Map(str, over=points)]).run(Draft(0)).output == ["0", "1"]
    vote = Competitive(giving(Draft(0), Draft(2), Draft(3)), merge=Vote(key=is_good))
    assert vote.run("x").output == {"score": 2}


def test_what_a_step_yields_keeps_its_type_only_where_that_is_asked_for():
    def rows(_):
        yield line(_)

    assert Sequential([rows, Map(total)]).run("x").output == ["39.80"]
    assert Sequential([rows, Map(repr)]).run("x").output == ["{'price': '19.90', 'count': 2}"]
    assert Function(lambda _: iter([Row(n=1)])).run("x").output == [{"n": 1}]


def test_each_yielded_item_is_read_before_the_next_is_made():
    assert Function(itertools.groupby).run("aab").output == [["a", ["a", "a"]], ["b", ["b"]]]
    assert Function(repr).batch([itertools.groupby("aa")], progress=False)[0].output == "[['a', ['a', 'a']]]"


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_edit_of_the_json_form_keeps_the_types(when):
    steps = [line, Function(total, approve=when)] if when == "before" else [Function(line, approve=when), total]
    run = Sequential(steps).run("x")
    [asked] = run.pending
    assert run.resume({asked.id: Edit(asked.value | {"count": 3})}).output == "59.70"


def test_a_forks_edit_keeps_the_types():
    assert Sequential([line, total]).run("x").fork({"line": {"price": "18.00", "count": 2}}).resume().output == "36.00"


def test_a_text_in_place_of_a_decimal_is_warned_of():
    with pytest.warns(UserWarning, match="asks for a Decimal, and is given a text"):
        Function(total).run({"price": "19.90", "count": 2})


def test_a_failed_try_leaves_a_dataclass_in_the_state_as_it_was():
    class State(WorkflowState):
        draft: Draft

    def improve(_, context: Context):
        draft = context.state["draft"]
        draft.score += 1
        assert context.attempt > 1
        context.update(draft=draft)

    run = Sequential([Function(improve, retries=1)], state=State).run("x", initial={"draft": Draft(0)})
    assert run.state["draft"] == Draft(1)


def test_a_batch_reads_a_lazy_task_whole():
    runs = Function(repr).batch([iter("ab"), {"items": map(str.upper, "ab")}], progress=False)
    assert [run.output for run in runs] == ["['a', 'b']", "{'items': ['A', 'B']}"]


def test_a_batch_with_an_empty_cell_can_be_called_again(tmp_path):
    how = {"ids": ["a"], "checkpointer": tmp_path / "runs.db", "progress": False}
    [first], [again] = (Function(repr).batch([{"age": float("nan")}], **how) for _ in range(2))
    assert (again.output, len(again.events)) == ("{'age': nan}", len(first.events))


def test_numpys_numbers_are_numbers():
    assert Map(repr, over=lambda _: np.arange(2)).run("x").output == ["0", "1"]
    assert Reflexion(str, judge=lambda text: np.int64(len(text)) > 0).run("x").output.passed


def test_a_tables_columns_and_rows_are_read_and_the_table_itself_is_refused():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"review": ["good", "bad"], "day": pandas.to_datetime(["2024-01-01", None])})
    assert Map(str.upper, over=lambda _: table["review"]).run("x").output == ["GOOD", "BAD"]
    assert Map(lambda row: row["day"]).run(table.to_dict("records")).output == ["2024-01-01T00:00:00", None]
    assert Map(year).run([table["day"][0]]).output == [2024]
    with pytest.raises(UsageError, match="are a table"):
        Function(str).batch(table)
