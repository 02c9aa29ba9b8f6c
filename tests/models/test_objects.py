import datetime
import enum
import json
import random
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel

from troupeflow.models.objects import describe, read_json, read_object
from troupeflow.nodes.outputs import output_class, read_output
from troupeflow.state.errors import OutputError


class One(BaseModel):
    a: int


class Defaults(BaseModel):
    title: str = ""
    steps: list[One] = []


class Colour(enum.Enum):
    RED = "红"


class Tree(BaseModel, strict=True):
    name: str
    colour: Colour
    kind: Literal["leaf", "branch"]
    day: datetime.date
    share: float = Field(gt=0, lt=1)
    rank: int = Field(ge=3)
    pair: tuple[int, bool]
    notes: dict[str, int]
    children: list["Tree"]
    parent: "Tree | None"


@pytest.mark.parametrize(
    "text",
    [
        '{"a":1}',
        '\ufeff```JSON\r\n{"a":1}\r\n```',
        'Here it is [1], as {asked} (see [below]):\n{"a": 1}\nIt\'s done :-}',
        '<think>{"a":0}</think>{"a":1}',
        '{"a":0}</think>{"a":1}',
        'Start with {"a": and then</think>{"a":1}',
        'Sure. <think>{"a":0}</think>{"a":1}',
        '{"a": 1,}',
        '{ // it\'s "one" }\n "a": /* } */ 1 # yes\n}',
        "{'a': 1, 'b': 'it's \"so\"', 'c': None}",
        "{a: 1}",
        "｛“a”：1，“b”：“他说“好”了”｝",
        '{"a": 1, "b": "two\nlines, C:\\dir, \\d+, </think> and }"}',
        '{"a": 1} and again {"a": 1}',
        '{"a": "<a>"} becomes {"a": 1}',
    ],
)
def test_an_object_is_read_as_models_write_it(text):
    assert read_object(text, One) == One(a=1)


@pytest.mark.parametrize("text", ["[]", "```json\n[]\n```", "`[]`", "Bugs: []", "None.\n[]\n", "<think>[1]</think>[]"])
def test_an_empty_list_that_stands_alone_is_an_answer(text):
    assert read_object(text, RootModel[list[int]]).root == []


@pytest.mark.parametrize("text", ["**Answer:** [2]", "The answer is `[2]`.", "答案是 [2]。", "[2] // the one prime"])
def test_one_number_in_brackets_may_be_the_answer(text):
    assert read_object(text, RootModel[list[int]]).root == [2]


def test_code_keeps_its_line_breaks_beside_a_regular_expression():
    assert read_json(r'{"code": "import re\nre.compile(\"\d+\")"}') == [{"code": 'import re\nre.compile("\\d+")'}]


def test_brackets_in_a_sentence_are_no_second_answer():
    assert read_object("The default `items=[]` is shared [2].\n```json\n[3]\n```", RootModel[list[int]]).root == [3]


def test_text_inside_strings_is_left_alone():
    value = {"a": "“引号”，：｛｝ // no /* comment */ 'x', ] True", "b": "https://example.com/#x \\ \u2028"}
    assert read_json(json.dumps(value, ensure_ascii=False)) == read_json(json.dumps(value)) == [value]


@pytest.mark.parametrize(
    ("text", "schema", "fault"),
    [
        (" \n", One, "empty"),
        ("I pick the first.", One, "no JSON"),
        ("On line 3, `items=[]` is shared.", RootModel[list[One]], "no JSON"),
        ("- [ ] Call Ann\n- [ ] Send it", RootModel[list[str]], "no JSON"),
        ("The years are 2019 and 2021 [1].", RootModel[list[int]], "no JSON"),
        ("`x={}` is a mutable default.", Defaults, "no JSON"),
        (r'{"title": "C:\Users\tom\new"}', Defaults, "not valid: Invalid"),
        (r'{"title": "\sqrt{2} \times 3"}', Defaults, "not valid: Invalid"),
        ('{"a": "many"} [1]', One, 'a: Input should be a valid integer.*got "many"'),
        ('{"steps": [{"b": 1}]}', Defaults, r"steps\.0\.a: Field required"),
        ('{"a": 1 "b": 2}', One, "not valid: Expecting ','"),
        ('{"a": NaN}', One, "not valid"),
        ('{"outer": {"a": 1} oops}', One, "not valid"),
        ('{"steps": [{"a": 1}, {"a"', One, "cut off"),
        ('{"a": 0} No, rather: {"a": 1', One, "cut off"),
        ('<think>perhaps {"a": 0}', One, "cut off"),
        ('{"a": 1} or {"a": 2}', One, "2 different"),
        (json.dumps(Defaults.model_json_schema()), Defaults, "repeats the JSON Schema"),
        (json.dumps(One.model_json_schema()), One, "repeats the JSON Schema"),
        ('{"plan": [{"a": 1}]}', Defaults, r"none of the expected fields \(title, steps\)"),
        (describe(Defaults).splitlines()[-1], Defaults, "repeats the example"),
    ],
)
def test_a_refusal_names_the_exact_fault(text, schema, fault):
    with pytest.raises(OutputError, match=fault) as caught:
        read_object(text, schema)
    assert caught.value.reply == text


@pytest.mark.parametrize("schema", [One, Defaults, Tree, RootModel[list[One]]])
def test_a_description_has_the_schema_and_an_example_that_fits_it(schema):
    text = describe(schema)
    shown, example = read_json(text)
    assert "JSON" in text and shown == schema.model_json_schema()
    assert read_object(json.dumps(example).replace("<", ""), schema)


def random_value(chance, depth=0):
    kind = chance.randrange(2) if depth == 0 else chance.randrange(5 if depth < 4 else 3) + (0 if depth < 4 else 2)
    if kind == 0:
        return {random_text(chance): random_value(chance, depth + 1) for _ in range(chance.randrange(4))}
    if kind == 1:
        return [random_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return chance.choice([random_text(chance), random_text(chance), 1, -2.5e-7, True, None])


def random_text(chance):
    return "".join(
        chance.choices([*"{}[]\"'\\,:“”，# \n字a", "//", "/*", "{}", "[1]", "<think>"], k=chance.randrange(6))
    )


@pytest.mark.parametrize("seed", range(10))
def test_any_value_is_read_whole_and_no_part_of_it_is_read_when_cut_off(seed):
    chance = random.Random(seed)
    for _ in range(40):
        value = random_value(chance)
        text = json.dumps(value, ensure_ascii=False, indent=chance.choice([None, 1]))
        assert read_json(f"Here:\n```json\n{text}\n```\nDone.") == [value]
        for end in chance.choices(range(len(text)), k=15):
            assert read_json(text[:end]) == [], text[:end]


@pytest.mark.parametrize(
    "piece", ["[", "{", '{"a":', "{'", "{“", "<think>", "x<think>", "[1,", "{/*", '{"a"}', "[' ", "9"]
)
def test_a_model_stuck_in_a_loop_gets_a_refusal(piece):
    with pytest.raises(OutputError):
        read_object('{"a": ' * (piece == "9") + piece * 10_000 + "}" * (piece == "9"), One)


class Advice(BaseModel):
    buy: bool
    risks: list[str] = []


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (Advice, '{"buy": true}\n更正：{"buy": false, "risks": ["超出"每月"的预算"]}'),
        (Advice, '{"buy": true}\nNo: {"risks": ["cost"]}'),
        (Advice, '{"buy": true}, "risks": ["cost"]}'),
        (list[Advice], '[{"buy": true}], {"buy": false}]'),
        (int, '{"error": 404}'),
        (list[int], "年份为 2019、2021。\n来源：[1]"),
    ],
)
def test_a_draft_a_part_an_error_or_a_citation_is_no_answer(output, text):
    with pytest.raises(OutputError):
        read_output(output_class(output), text)


def test_a_remark_on_a_key_may_follow_the_answer():
    assert read_object('{"buy": true}\nHere "buy": true means yes, as in {"buy": ...}.', Advice).buy
    assert read_object('{"buy": true}\nAs none was named, "risks": [] holds. 其中，“buy”：是否购买。', Advice).buy
    assert read_output(output_class(list[str]), '{"errors": ["a typo"]}') == ["a typo"]
    assert read_output(output_class(list[int]), "Relevant sources: [2]") == [2]
