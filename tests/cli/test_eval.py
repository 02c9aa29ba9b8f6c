import json
import random
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Refuse, Say
from troupeflow.evaluation.scores import mean, rate
from troupeflow.evaluation.suite import Case, read_suite

SHIPPED = Path(__file__).parents[2] / "examples/suite/competitors.jsonl"
LINES = [
    {"task": f"海带的价格是多少？({n})", "folder": "docs", "facts": [fact]}
    for n, fact in enumerate(["9 元", "9元", "12 元"])
]


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/kelp.md").write_text("海带的价格是 9 元。", "utf-8")
    (tmp_path / "suite.jsonl").write_text(
        "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES), "utf-8"
    )
    return tmp_path / "suite.jsonl"


def researcher(request):
    """A script that plans one search, and quotes what it finds."""
    if '"steps"' in request["messages"][0]["content"]:
        return {"steps": [{"id": "a", "task": "查海带"}]}
    if request.tool_names and not request.tool_results:
        return Say(calls=[("search_folder", {"query": "海带"})])
    # What the first search put in the prompt is not sent again as a tool's result.
    return request.text.partition("<search")[2] or " ".join(request.tool_results) or "The search was down."


@pytest.fixture
def model(monkeypatch):
    with ModelServer(researcher) as server:
        for variable, value in server.environment.items():
            monkeypatch.setenv(variable, value)
        server.option = ["--model", server.environment["TROUPEFLOW_MODEL"]]
        yield server


def test_patterns_side_by_side_with_each_kind_of_fault(troupeflow, suite, model):
    arguments = ["eval", suite, *model.option, "--mode", "plan", "--mode", "react", "--mode", "quote"]
    sheet = json.loads(troupeflow(*arguments, "--json").stdout)
    assert [(each["success"]["value"], each["success"]["count"]) for each in sheet.values()] == [(2 / 3, 3)] * 3
    assert [each["recovery"] and each["recovery"]["value"] for each in sheet.values()] == [2 / 3, None, 2 / 3]
    assert [run["fault"] for run in sheet["plan"]["runs"] if run["replanned"]] == ["empty", "exception", "timeout"]
    assert (
        sum(run["tokens"] for each in sheet.values() for run in each["runs"])
        == model.input_tokens + model.output_tokens
    )
    assert sheet["quote"]["tokens"]["high"] == 0 < sheet["react"]["tokens"]["value"] < sheet["plan"]["tokens"]["value"]

    calls, text = len(model.requests), troupeflow(*arguments).stdout
    assert len(model.requests) == calls and text.split()[:3] == ["plan", "react", "quote"]
    assert "67% of 3 (21% to 94%)" in text and 'it lacks ["12 元"]' in text


def test_an_outage_stops_it_and_the_same_command_does_only_the_rest(troupeflow, suite, model):
    arguments = ["eval", suite, *model.option, "--mode", "react", "--parallel", 1, "--json"]
    model.reply = lambda request: Refuse(503) if "(1)" in request.text else researcher(request)
    assert "Try again later" in troupeflow(*arguments, code=1).stderr
    model.reply = researcher
    assert json.loads(troupeflow(*arguments).stdout)["react"]["success"]["value"] == 2 / 3
    assert sum("(0)" in request.text for request in model.requests) == 2


def test_a_users_workflow_gets_the_folder_and_a_blank_step_is_no_success(troupeflow, suite):
    Path("app.py").write_text(
        "from troupeflow import *\n"
        "def flow(docs):\n"
        "    return Function(lambda task: docs.search(task)[0].text)\n"
        "steps = [{'id': name, 'task': name, 'agent': name} for name in ('blank', 'right')]\n"
        "agents = [Function(lambda _: '', name='blank'), Function(lambda _: '9 元', name='right')]\n"
        "fixed = PlanExec(plan={'steps': steps}, agents=agents)\n",
        "utf-8",
    )
    result = troupeflow("eval", suite, "--flow", "app.py:flow", "--flow", "app.py:fixed", "--json")
    own, fixed = json.loads(result.stdout).values()
    assert (own["success"]["value"], own["recovery"]) == (2 / 3, None)
    assert {run["why_not"] for run in fixed["runs"]} == {"no output from blank"} and "warning" in result.stderr


def test_a_judges_lesson_is_not_the_result_and_another_budget_makes_other_runs(troupeflow, suite, model):
    Path("app.py").write_text(
        "from troupeflow import *\nflow = Reflexion(lambda _: 'no idea', judge=lambda _: '9 元', max_rounds=1)", "utf-8"
    )

    def success(*arguments):
        [scores] = json.loads(troupeflow("eval", suite, *arguments, "--json").stdout).values()
        return scores["success"]["value"]

    assert success("--flow", "app.py:flow") == 0
    assert [success(*model.option, "--mode", "react", *limit) for limit in (["--max-calls", 1], [])] == [0, 2 / 3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_suite_is_read_however_it_was_saved(suite, encoding):
    clean = read_suite(suite)
    suite.write_bytes(suite.read_text("utf-8").replace("\n", "\r\n\r\n").encode(encoding))
    assert read_suite(suite) == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"task": "x"', "not JSON"),
        ('{"task": "x", "folder": "docs", "facts": []}', "facts"),
        ('{"task": "x", "folder": "docs", "facts": "9"}', "facts"),
        ('{"task": "x", "folder": "gone", "facts": ["9"]}', "no folder"),
    ],
)
def test_a_bad_line_is_named_before_anything_runs(troupeflow, suite, line, cause):
    suite.write_text(suite.read_text("utf-8") + line, "utf-8")
    said = troupeflow("eval", suite, code=2).stderr
    assert "line 4" in said and cause in said and not Path(".troupeflow").exists()


def test_a_fact_that_is_a_number_keeps_its_last_zero(suite):
    suite.write_text('{"task": "x", "folder": ".", "facts": [3.10]}')
    [case] = read_suite(suite)
    assert (case.missing_from("It needs Python 3.10."), case.missing_from("It needs Python 3.1.")) == ([], ["3.10"])


@pytest.mark.parametrize(
    ("fact", "result", "held"),
    [
        ("45 元", "每月**45**元", True),
        ("$8", "costs \\$8.", True),
        ("41000", "４１,０００ firms", True),
        ("Offline", "works OFFLINE", True),
        (["daily", "once a day"], "once  a\nday", True),
        ("45", "450 or 4.45 or 45.5 [S45abcd]", False),
        ("$8", "$85", False),
        ("$12", "$12.00", True),
        ("iOS", "scenarios", False),
        ("2019", "成立于 2019，300 名员工", True),
        ("498", "价格为 498，2024 年起", True),
        ("1234567", "1,234,567.00", True),
        ("200", "1，200 个", False),
        ("2.1", "version 2.0.1", False),
        ("一百二十元", "一千一百二十元", False),
        ("三天", "十三天", False),
        ("5", "It is -5 outside.", False),
        ("3", "共 3 万人", False),
        ("5", "For 3-5 users", True),
        ("5", "Limits:\n- 5 users", True),
        ("十天", "三十天", False),
        ("二十", "二十五个", False),
        ("三", "三百个", False),
        ("一百二十元", "每年一百二十元", True),
        ("三天", "统一三天", True),
        ("一年", "五万一年", True),
        ("三百", "三百一个月", True),
        ("周三", "周三十点", True),
        ("五折", "学生可享八五折", False),
        ("八五折", "学生可享八五折", True),
        ("五万", "三点五万元", False),
        ("五人", "下午三点五人到场", True),
        ("360 元", "①360 元一年；②36 元一月", True),
        ("236 元", "①360 元一年；②36 元一月", False),
        ("②", "选②。", True),
        ("5%", "|growth|-5%|", False),
        ("5", '{"change": [-5], "was": "−5"}', False),
        ("on-premise, 10-20 users", "on\u2011premise, 10\u201320 users", True),
        ("支持私有化", "它不支持私有化。", False),
        ("不支持私有化", "它不支持私有化。", True),
        ("支持私有化", "甲不支持私有化，乙支持私有化。", True),
        ("work offline", "It doesn\u2019t work offline, and does **not** work offline.", False),
        ("5%", "同比增长 -5%", False),
        ("5%", "增长 3%-5%，或 3-5%", True),
        ("5", "共 5 千人", False),
        ("5", "长 5 千米", True),
        ("10GB", "It has 10 GB.", True),
        ("10 GB", "共10GB。", True),
        ("12.5 元", "每月 12.50 元", True),
        ("$12.50", "It is $12.5.", True),
        ("Moore's law", "Moore’s law", True),
    ],
)
def test_what_counts_as_holding_a_fact(fact, result, held):
    assert (not Case(task="x", folder=".", facts=[fact]).missing_from(result)) is held


def test_the_shipped_suites_facts_are_in_its_documents_and_not_in_its_tasks():
    cases = read_suite(SHIPPED)
    assert len(cases) == 20
    for case in cases:
        assert not case.missing_from("\n".join(file.read_text("utf-8") for file in Path(case.folder).iterdir()))
        assert case.missing_from(case.task) == case.facts


def test_intervals_cover_the_truth_about_19_times_in_20():
    chance = random.Random(0)
    rates = [rate([chance.random() < 0.8 for _ in range(20)]) for _ in range(1000)]
    assert 930 <= sum(each.low <= 0.8 <= each.high for each in rates) <= 980
    spread = mean([0, 10] * 50)
    assert (spread.low, spread.value, spread.high) == pytest.approx((4, 5, 6), abs=0.15) and mean([1, None]) is None


def test_an_edited_workflow_is_measured_anew_and_the_earlier_one_is_not(troupeflow, suite):
    def measured(answer):
        Path(f"app{len(answer)}.py").write_text(
            f"from troupeflow import *\nflow = Function(lambda _: {answer!r})", "utf-8"
        )
        Path("app.py").write_text(f"from app{len(answer)} import flow")
        sys.modules.pop("app", None)
        shutil.rmtree("__pycache__", ignore_errors=True)
        [scores] = json.loads(troupeflow("eval", suite, "--flow", "app.py:flow", "--json").stdout).values()
        return scores["success"]["value"], [run["run_id"] for run in scores["runs"]]

    right, wrong = measured("9 元"), measured("no idea")
    assert (right[0], wrong[0], measured("9 元")) == (2 / 3, 0, right)


def test_one_task_in_two_folders_is_run_twice_by_a_workflow_that_takes_no_docs(troupeflow, suite):
    suite.write_text("\n".join(json.dumps({"task": "x", "folder": it, "facts": ["X"]}) for it in ("docs", ".")))
    Path("app.py").write_text("from troupeflow import Function\nflow = Function(str.upper)")
    [scores] = json.loads(troupeflow("eval", suite, "--flow", "app.py:flow", "--json").stdout).values()
    assert len({run["run_id"] for run in scores["runs"]}) == 2


def test_a_fact_is_found_after_a_line_break_in_a_result_that_is_not_text(troupeflow, suite):
    suite.write_text('{"task": "x", "folder": "docs", "facts": ["offline", "a day", "users\\": 15"]}')
    Path("app.py").write_text(
        "from troupeflow import Function\n"
        "flow = Function(lambda _: {'notes': ['Works\\noffline once a\\tday'], 'users': 15})"
    )
    assert "100% of 1" in troupeflow("eval", suite, "--flow", "app.py:flow").stdout


def test_a_functions_outage_stops_it_and_is_not_kept_as_a_miss(troupeflow, suite):
    # Async, since a thread would run on into the second command, which is in the same process here.
    Path("app.py").write_text(
        "import os\n"
        "from troupeflow import Function\n"
        "def flow(docs):\n"
        "    async def fetch(task):\n"
        "        if 'SERVICE_IS_UP' not in os.listdir():\n"
        "            raise ConnectionError('the service is down')\n"
        "        return (await docs.asearch(task))[0].text\n"
        "    return Function(fetch)\n"
    )
    assert "the service is down" in troupeflow("eval", suite, "--flow", "app.py:flow", "--no-faults", code=1).stderr
    Path("SERVICE_IS_UP").touch()
    assert "67% of 3" in troupeflow("eval", suite, "--flow", "app.py:flow").stdout


def test_recovery_is_not_called_no_replan_when_no_fault_was_made(troupeflow, suite):
    suite.write_text(json.dumps(LINES[0]))
    result = troupeflow("eval", suite, "--no-faults")
    assert "not measured" in result.stdout and "quote: 1 run\n" in result.stderr


def test_workflows_in_two_folders_each_get_their_own_modules(troupeflow, suite):
    for folder, early, late in ("v1", "9", "元"), ("v2", "12", " 元"):
        Path(folder).mkdir()
        Path(folder, "early.py").write_text(f"PRICE = {early!r}\nprint('imported')")
        Path(folder, "late.py").write_text(f"UNIT = {late!r}", "utf-8")
        Path(folder, "app.py").write_text(
            "from pydantic import BaseModel\n"
            "from early import PRICE\n"
            "from troupeflow import Sequential\n"
            f"class Price(BaseModel):\n    {folder}: str\n"
            f"def find(_):\n    return Price({folder}=PRICE)\n"
            f"def word(price):\n    import late\n    return price.{folder} + late.UNIT\n"
            "flow = Sequential([find, word])"
        )
    result = troupeflow("eval", suite, "--flow", "v1/app.py:flow", "--flow", "v2/app.py:flow", "--json")
    sheet = json.loads(result.stdout).values()
    assert [each["success"]["value"] for each in sheet] == [2 / 3, 1 / 3] and result.stderr.count("imported") == 2
    assert [troupeflow("show", each["runs"][0]["run_id"], "-o", "-").stdout for each in sheet] == ["9元\n", "12 元\n"]


def test_a_module_that_two_folders_share_is_imported_once(troupeflow, suite):
    Path("common.py").write_text("from troupeflow import Function\nflow = Function(str)\nprint('imported')")
    for folder in Path("v1"), Path("v2"):
        folder.mkdir()
        (folder / "app.py").write_text("from common import flow")
    result = troupeflow("eval", suite, "--flow", "v1/app.py:flow", "--flow", "v2/app.py:flow")
    assert result.stderr.count("imported") == 1


@pytest.mark.parametrize(
    "flow",
    [
        "Competitive([fetch, Function(str.upper)], merge=str)",
        "Sequential([str.split, Map(fetch, on_failure='skip')])",
        "Agent('a', tools=[fetch], model=FunctionModel(answer))",
    ],
)
def test_a_miss_after_an_outage_that_the_workflow_passed_over_is_warned_of(troupeflow, suite, flow):
    Path("app.py").write_text(
        "import os\n"
        "from troupeflow import *\n"
        "from troupeflow.testing import FunctionModel, tool_call\n"
        "def fetch(task: str):\n"
        "    if not os.path.exists('UP'):\n"
        "        raise ConnectionError('the service is down')\n"
        "    return '9 元'\n"
        "def answer(sent):\n"
        "    return sent[-1].text if sent[-1].type == 'tool' else tool_call('fetch', task='x')\n"
        f"flow = {flow}\n",
        "utf-8",
    )
    down = troupeflow("eval", suite, "--flow", "app.py:flow")
    assert "an outage may be why 3 runs missed" in down.stderr and "the service is down" in down.stdout
    Path("UP").touch()
    again, up = (troupeflow("eval", suite, "--flow", "app.py:flow", *more) for more in ([], ["--label", "up"]))
    assert again.stdout == down.stdout and "67% of 3" in up.stdout and "outage" not in up.output
