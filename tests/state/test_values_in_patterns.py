"""Ordinary Python, NumPy and pandas values, on their way through patterns and batches."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pytest
from pydantic import BaseModel

from troupeflow import Competitive, Function, Loop, Map, Reflexion, Sequential, UsageError, Vote


@dataclass
class Draft:
    score: int


class Row(BaseModel):
    n: int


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
        yield {"price": Decimal("1.5"), "row": Row(n=1)}

    def typed(item: dict[str, Decimal | Row]):
        return float(item["price"] * 2 + item["row"].n)

    assert Sequential([rows, Map(typed)]).run("x").output == [4]
    assert Sequential([rows, Map(repr)]).run("x").output == ["{'price': '1.5', 'row': {'n': 1}}"]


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
    with pytest.raises(UsageError, match="are a table"):
        Function(str).batch(table)
