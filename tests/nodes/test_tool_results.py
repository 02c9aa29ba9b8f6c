"""What a model is told of a tool's value, and what the next agent is told of a call."""

import dataclasses
import io
import itertools
import json
import sqlite3

import numpy as np
import pydantic
import pytest
from langchain_core.tools import tool
from pydantic import BaseModel, Field, SecretStr, computed_field

from tests.support.steps import calls
from troupeflow import Agent, Edit, Handoff, ReWOO, RunFailed, Sequential, Tool
from troupeflow.testing import ScriptedModel, tool_call


def told(make, **rules):
    def look():
        """Looks."""
        return make()

    model = ScriptedModel([tool_call("look"), "Done."])
    Agent("a", model=model, tools=[Tool(look, **rules)]).run("t")
    return model.requests[-1][-1].text


def test_a_data_frame_has_all_its_columns_and_whole_cells():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({f"c{n}": ["word " * 20] for n in range(30)})
    text = frame.to_csv(index=False, lineterminator="\n").removesuffix("\n")
    report = dataclasses.make_dataclass("Report", ["rows"])(frame)
    assert told(lambda: frame) == text
    assert json.loads(told(lambda: {"rows": frame})) == json.loads(told(lambda: report)) == {"rows": text}
    assert told(lambda: pandas.Series({"Oslo": 1234567.891})) == "index,value\nOslo,1234567.891"
    assert told(lambda: pandas.Series([False, False, True]).value_counts()) == "index,count\nFalse,2\nTrue,1"
    assert told(lambda: pandas.Series(range(1500))).endswith("999\n(Only the first 1000 of 1500 rows are shown.)")
    assert len(told(lambda: pandas.concat([frame] * 100))) < 41_000


@pytest.mark.parametrize(
    ("name", "make", "is_cut"),
    [
        ("rows", lambda pandas: pandas.DataFrame({"n": range(100)}), True),
        ("cells", lambda pandas: pandas.DataFrame({"text": ["word " * 20, "a"], "n": [1, 2]}), True),
        ("series", lambda pandas: pandas.Series(range(100), name="n"), True),
        ("nested", lambda pandas: {"rows": pandas.DataFrame({"n": range(100)})}, True),
        ("small", lambda pandas: pandas.DataFrame({"text": ["Wait...", "a"]}), False),
        ("csv", lambda pandas: pandas.DataFrame({"text": ["word " * 20 + "..."] * 100}).to_csv(), False),
    ],
)
def test_a_table_that_langchain_cuts_short_is_warned_of_once(name, make, is_cut, recwarn):
    value = make(pytest.importorskip("pandas"))
    model = ScriptedModel([tool_call(name), tool_call(name), "Done."])
    Agent("a", model=model, tools=[tool(name, description="Looks.")(lambda: value)]).run("t")
    assert model.requests[-1][-1].text == str(value)
    assert sum("to_csv" in str(it.message) for it in recwarn) == is_cut


def test_an_array_is_whole_or_says_what_is_left_out():
    assert json.loads(told(lambda: np.arange(1001))) == list(range(1001))
    assert told(lambda: np.zeros((20, 500))).endswith("(Only the first 10 of 20 rows are shown.)")


class Account(BaseModel):
    net: int = 100
    notes: str = Field("late", repr=False)
    api_key: str = Field("hunter2", repr=False, serialization_alias="apiKey")
    pin: SecretStr = SecretStr("4711")

    @computed_field
    def total(self) -> int:
        return self.net + 19

    @computed_field(repr=False)
    def yearly(self) -> int:
        return self.net * 12

    @computed_field
    def login(self) -> str:
        return f"ann/{self.pin.get_secret_value()}"


def test_computed_fields_are_sent_and_secrets_are_not():
    shown = {"net": 100, "notes": "late", "apiKey": "***", "pin": "**********", "total": 119, "login": "***"}
    assert json.loads(told(lambda: {"all": [Account()]})) == {"all": [shown]}


@pytest.mark.parametrize("made", [dataclasses.dataclass, pydantic.dataclasses.dataclass])
def test_a_password_that_a_dataclass_hides_is_masked(made):
    @made
    class User:
        password: str = dataclasses.field(repr=False)
        has_password: bool = dataclasses.field(repr=False)

    assert told(lambda: User("hunter2", True)) == '{"password": "***", "has_password": true}'


def test_a_paging_token_is_no_secret():
    names = ["next_page_token", "pagerduty_api_key"]
    page = pydantic.create_model("Page", **dict.fromkeys(names, (str, Field("abc", repr=False))))
    assert json.loads(told(page)) == {"next_page_token": "abc", "pagerduty_api_key": "***"}


def test_a_planned_call_is_given_the_fields_of_an_earlier_result_as_they_are():
    def account():
        """Finds it."""
        return Account()

    def use(key: str):
        """Uses it."""
        return key

    model = ScriptedModel([calls(("account", {}), ("use", {"key": "#E1[apiKey]"})), "Done."])
    assert ReWOO(tools=[account, use], model=model).run("t").workspace["E2"].value == "hunter2"


def query(sql):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute(sql)


class Customer:
    def __init__(self):
        self.name, self.password_hash, self.headers = "Ann", "hunter2", {"X-Key": "hunter2"}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_rows_and_objects_in_a_list_are_shown_one_by_one():
    assert told(lambda: query("select 1 id").fetchall()) == told(lambda: query("select 1 id")) == '[{"id": 1}]'
    assert told(lambda: query("select 1 id, 2 id").fetchone()) == '[["id", 1], ["id", 2]]'
    assert told(lambda: [Customer(), 1]) == """["Customer(name='Ann', password_hash=***, headers=***)", 1]"""


def test_a_masked_password_beside_a_table_and_a_list_of_cookies_stay_hidden():
    @dataclasses.dataclass
    class Export:
        password: str
        rows: object

        def __str__(self):
            return "Export(password=***, rows=1)"

    (customer := Customer()).cookies = ["id=hunter2"]
    assert told(lambda: Export("hunter2", pytest.importorskip("pandas").DataFrame([1]))) == str(Export("", 0))
    assert "hunter2" not in told(lambda: [customer])


def test_an_iterator_is_read_once_inside_the_call():
    assert "failed: ValueError" in told(lambda: map(float, ["1", "n/a"]))
    assert "over 1,000,000 items" in told(lambda: itertools.repeat(object()))
    assert told(lambda: {"ids": iter([1, 2])}, compensate=print) == '{"ids": [1, 2]}'
    assert told(lambda: io.StringIO("a"), compensate=print) == '["a"]'


def test_a_file_that_a_tool_has_written_is_no_failure(tmp_path):
    def write():
        with (tmp_path / "a.txt").open("w") as file:
            return file

    assert "failed" not in told(write)


def test_compensate_gets_the_value_and_not_what_the_model_read():
    def book():
        """Books."""
        return {"account": Account(), "seats": iter([1, 2])}

    undone = []
    model = ScriptedModel([tool_call("book"), "Done."])
    agent = Agent("a", model=model, tools=[Tool(book, compensate=undone.append)])
    with pytest.raises(RunFailed):
        Sequential([agent, lambda _: 1 / 0]).run("t")
    assert undone[0].value == {"account": Account(), "seats": [1, 2]}


def test_the_next_agent_is_told_the_arguments_that_a_person_gave():
    @tool
    def refund(amount: int):
        """Refunds."""
        return "Sent."

    first = ScriptedModel([tool_call("refund", amount=250), tool_call("transfer_to_mail")])
    second = ScriptedModel(["Done."])
    agents = [Agent("billing", model=first, tools=[Tool(refund, approve=True)]), Agent("mail", model=second)]
    run = Handoff(agents).run("t")
    run.resume({run.pending[0].id: Edit({"amount": 100})})
    assert "100" in second.requests[0][-1].text and "250" not in second.requests[0][-1].text


@pytest.mark.parametrize("arguments", [{"reason": None}, {"message": "Charged twice."}], ids=str)
def test_a_transfer_is_made_whatever_its_arguments(arguments):
    first, second = ScriptedModel([tool_call("transfer_to_billing", **arguments)]), ScriptedModel(["Refunded."])
    assert Handoff([Agent("triage", model=first), Agent("billing", model=second)]).run("t").output == "Refunded."
    assert ("Charged twice." in second.requests[0][-1].text) == ("message" in arguments)
