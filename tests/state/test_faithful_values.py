"""A step receives what the step before it returned, and a validator runs once."""

import dataclasses
import datetime
import hashlib
import json
import random
import subprocess
import sys
import textwrap
import threading
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    create_model,
    field_serializer,
    model_validator,
)

from tests.support import typed_values as made
from tests.support.typed_values import Cents, Colour, Point, Span
from troupeflow import Function, Pipeline, Sequential
from troupeflow.state.text import dumps
from troupeflow.state.typed.annotations import conform
from troupeflow.state.values import decode, encode, fingerprint, plain, received, restore

DAY = datetime.date(2026, 1, 2)


def whole(value):
    """All of a value, with every type, where `==` would let 1.10 pass for 1.1."""
    if isinstance(value, BaseModel):
        parts = [vars(value), value.model_extra, value.__pydantic_private__]
        return type(value), whole(parts), sorted(value.model_fields_set)
    if isinstance(value, dict):
        return type(value), whole(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), [whole(item) for item in value]
    return type(value), sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


def test_any_value_comes_back_whole_with_no_validator_run_and_different_ones_differ_in_fingerprint():
    rng, seen = random.Random(3), {}
    serializer = JsonPlusSerializer(allowed_msgpack_modules=None)
    for _ in range(400):
        value = rng.choice([made.lossy_value, made.released_value])(rng)
        validated = len(made.validations)
        data = json.loads(json.dumps(encode(value)))
        if str(2**70) not in dumps(plain(data)):
            assert serializer.loads_typed(serializer.dumps_typed(data)) == data
        assert whole(restore(data)) == whole(value)
        assert fingerprint(encode(restore(data))) == fingerprint(data)
        assert len(made.validations) == validated
        if isinstance(value, BaseModel):
            assert whole(decode(data)) == whole(value)
            assert seen.setdefault(fingerprint(data), value) == value


def test_what_the_release_stored_keeps_its_fingerprint_and_its_json():
    lines = [f"{fingerprint([data, 't'])} {dumps(plain(data))}\n" for data in map(encode, made.released_values(300))]
    # The same lines, as 07cf6f1 gives them.
    assert hashlib.sha256("".join(lines).encode()).hexdigest()[:16] == "1c2508448ba404fc"


def test_a_typed_fingerprint_tells_a_date_from_its_text():
    values = [DAY, str(DAY), (1,), [1], {1}, Decimal(1), "1", Path("1")]
    assert len({fingerprint(encode(value), typed=True) for value in values}) == len(values)


def test_a_validator_runs_once_along_a_chain():
    flow = Sequential([lambda _: Cents(amount=5), lambda cents: cents, lambda cents: cents.amount])
    assert flow.run("go").output == 500
    assert flow.compile().invoke({"task": "go"})["output"] == 500


def test_no_step_can_change_what_another_sees():
    data = encode(made.Lossy(pet=made.Dog(name="a"), anything=[1], hidden=[2]))
    first = decode(data)
    for items in (first.anything, first.hidden, first.pet.tricks):
        items.append(0)
    assert decode(data) == made.Lossy(pet=made.Dog(name="a"), anything=[1], hidden=[2])


def test_classes_of_one_name_stay_apart():
    kinds = [create_model("Out", a=(int, 0)), create_model("Out", b=(int, 0)), create_model("Out", a=(int, 0))]
    flow = Pipeline()
    for name, kind in zip("xyz", kinds, strict=True):
        flow.add(name, Function(lambda _, kind=kind: kind()))
    flow.add("join", lambda parts: [kinds.index(type(part)) for part in parts.values()], needs=["x", "y", "z"])
    assert flow.run("go").output == [0, 1, 2]


class Dated(TypedDict):
    day: datetime.date
    text: str


@pytest.mark.parametrize(
    ("returned", "annotation", "expected"),
    [
        (DAY, datetime.date, DAY),
        (DAY, "datetime.date | None", DAY),
        (Decimal("1.10"), Annotated[Decimal, "price"], Decimal("1.10")),
        (Point(1, DAY), Point, Point(1, DAY)),
        (Colour.RED, Colour, Colour.RED),
        (Span(1, Decimal(2)), Span, Span(1, Decimal(2))),
        ({DAY: [(DAY, DAY)]}, dict[datetime.date, list[tuple[str, datetime.date]]], {DAY: [(str(DAY), DAY)]}),
        ({"day": DAY, "text": DAY}, Dated, {"day": DAY, "text": str(DAY)}),
        ({1}, set[int], {1}),
        # All that follows is as it always was.
        (DAY, Any, str(DAY)),
        (DAY, str | datetime.date, str(DAY)),
        (DAY, "NotImported", str(DAY)),
        (str(DAY), datetime.date, str(DAY)),
        ("5", int, "5"),
        ((1, 2), Sequence[int], [1, 2]),
        (Point(1, DAY), dict, {"x": 1, "day": str(DAY)}),
        ({"amount": 5}, Cents, {"amount": 5}),
    ],
)
def test_a_parameter_gets_the_returned_type_only_if_it_asks_for_it(returned, annotation, expected):
    got = []

    def take(value):
        got.append(value)

    take.__annotations__["value"] = annotation
    Sequential([lambda _: returned, take]).run("go")
    assert whole(got) == whole([expected])


class Login(BaseModel):
    password: SecretStr
    api_key: str = Field("", exclude=True)
    _lock: Any = PrivateAttr(default_factory=threading.Lock)

    @field_serializer("password", when_used="json")
    def revealed(self, password):
        return password.get_secret_value()


@dataclasses.dataclass
class Account:
    password: SecretStr


def test_a_secret_travels_in_one_process_and_is_in_no_data_or_fingerprint():
    flow = Sequential(
        [
            lambda _: [Login(password="hunter2", api_key="opensesame"), Account(SecretStr("tango"))],
            lambda got: [len(got[0].password), len(got[0].api_key), len(got[1]["password"])],
        ]
    )
    saver = InMemorySaver()
    assert flow.compile(saver).invoke({"task": "go"}, {"configurable": {"thread_id": "t"}})["output"] == [7, 10, 5]
    assert flow.run("go", checkpointer=saver).output == [7, 10, 5]
    stored = repr([saver.storage, saver.writes, saver.blobs])
    assert "Login" in stored and not any(secret in stored for secret in ("hunter2", "opensesame", "tango"))
    assert len({fingerprint(encode(Login(password=it, api_key=it)), typed=True) for it in ("a", "bb")}) == 1


SCRIPT = """
import sys, threading
from typing import Any
from pydantic import BaseModel, Field, SecretStr, create_model, field_validator
from troupeflow import Approve, Function, RunFailed, Sequential

outs = [create_model("Out", a=(int, 0)) for _ in range(2)]

class Order(BaseModel):
    cents: int
    key: SecretStr
    note: str = Field("", exclude=True)
    lock: Any = Field(None, exclude=True)
    outs: list[Any]
    ADDED

    @field_validator("cents")
    def in_cents(cls, cents):
        return cents * 100

def order(_):
    return Order(cents=5, key="hunter2", note="kept", lock=threading.Lock(), outs=[outs[1](), outs[0]()])

def pay(order):
    print(order.cents, order.note, [outs.index(type(each)) for each in order.outs], order.added)
    return order.key.get_secret_value()

flow = Sequential([order, Function(pay, approve="before")])
if sys.argv[1] == "start":
    flow.run("go", checkpointer="runs.db", run_id="r")
else:
    try:
        flow.load("r", checkpointer="runs.db").resume({"q1": Approve()})
    except RunFailed as error:
        print(error)
"""


@pytest.mark.slow
def test_after_a_reload_a_value_is_whole_and_what_was_not_stored_is_named(tmp_path):
    for phase, added in [("start", ""), ("resume", "added: int = 3")]:
        (tmp_path / "flow.py").write_text(textwrap.dedent(SCRIPT.replace("ADDED", added)))
        done = subprocess.run([sys.executable, "flow.py", phase], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert "500 kept [1, 0] 3" in done.stdout
    assert "the secret in Order.key was not stored" in done.stdout
    assert "Order.lock has no JSON form and was not stored" in done.stderr
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())


def test_a_secret_that_is_gone_can_be_shown_and_handed_on_but_not_used():
    data = encode(Login(password="hunter2"))
    data["$exact"]["shape"][2]["password"][1] = "from another process"
    login = decode(data)
    assert "not stored" in repr(login) and plain(encode(login)) == plain(data)
    for use in (str, lambda secret: secret.get_secret_value()):
        with pytest.raises(RuntimeError, match=r"the secret in Login\.password was not stored"):
            use(decode(encode(login)).password)


def test_a_step_is_warned_of_a_class_that_is_gone():
    data = json.loads(dumps(encode(Cents(amount=5))).replace("Cents", "Gone"))
    with pytest.warns(UserWarning, match="a stored Gone reaches a step as plain data"):
        assert received(data) == {"amount": 500}


def test_a_step_is_warned_of_an_enum_member_that_is_gone_only_if_it_asks_for_the_enum(recwarn):
    data = encode(Colour.RED) | {"data": "mauve"}
    assert received(data) == received(data, str) == "mauve" and not recwarn
    with pytest.warns(UserWarning, match="a stored Colour reaches a step as plain data"):
        assert received(data, Colour) == "mauve"


@dataclasses.dataclass
class Offer:
    item: str
    cost: int = 0


def test_a_renamed_field_does_not_take_its_default_without_a_warning(recwarn):
    data = encode(Offer("kelp", 8))
    renamed = json.loads(dumps(data).replace("cost", "price"))
    del data["data"]["cost"], data["$exact"]["classes"][0]["fields"]["cost"]
    assert received(data, Offer) == Offer("kelp") and not recwarn
    with pytest.warns(UserWarning, match="a stored Offer loses price, and has the default for cost"):
        assert received(renamed, Offer) == Offer("kelp")


def test_conform_validates_data_once_and_leaves_instances_alone():
    class Doubled(BaseModel):
        n: int

        @model_validator(mode="after")
        def doubled(self):
            self.n *= 2
            return self

    made_already = Doubled(n=1)
    first, second = conform([made_already, {"n": 1}], Annotated[list[Doubled], "a reducer"])
    assert first is made_already and (first.n, second.n) == (2, 2)
    assert conform(made_already, Doubled).n == conform({"a": made_already}, dict[str, Doubled | None])["a"].n == 2
    with pytest.raises(ValidationError):
        conform("many", int)


@dataclasses.dataclass(frozen=True)
class Seat:
    row: int


def test_a_run_whose_result_has_dataclasses_as_keys_can_be_read(tmp_path):
    flow = Function(lambda _: {Seat(1): "Ann", (Seat(2), 3): "Bo", (4, 5): "Cy"})
    flow.run("go", checkpointer=tmp_path / "runs.db", run_id="a")
    output = flow.load("a", checkpointer=tmp_path / "runs.db").output
    assert output == {'{"row":1}': "Ann", '[{"row":2},3]': "Bo", (4, 5): "Cy"}
    assert received(encode({Seat(1): "Ann"}), dict[Seat, str]) == {Seat(1): "Ann"}


class Post(BaseModel):
    text: str


def test_a_model_that_holds_half_an_emoji_reaches_the_next_step(tmp_path):
    flow = Sequential([lambda _: Post.model_construct(text="cut \ud83d"), Function(lambda post: post.text, name="b")])
    assert flow.run("go", checkpointer=tmp_path / "runs.db").output == "cut \ufffd"
