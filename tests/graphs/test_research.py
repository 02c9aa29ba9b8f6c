import asyncio
import json
import random
import re
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from markdown_it import MarkdownIt

from tests.support.model_server import ModelServer, Say
from tests.support.search_server import SearchServer
from troupeflow import Edit, PlanExec, RunFailed, Sequential, search_web, search_with
from troupeflow.graphs.research import research
from troupeflow.nodes.extractive.rule_planner import rule_planner
from troupeflow.state.errors import UsageError
from troupeflow.tools.search.folder import search_folder

DOCS = Path(__file__).parents[2] / "examples" / "docs"
HITS = [("https://acme.test/", "Acme", "Acme is a chat app. It costs $5 a month.")]


def row(report, aspect):
    return next(line for line in report.splitlines() if line.startswith(f"| **{aspect}**")).split(" | ")[1:]


def replans(run):
    return sum(event.type == "plan_revised" for event in run.events)


def searching_model(request):
    """Searches for the last word of its step and repeats what it saw; a step with no such task passes its input on."""
    step = re.search(r"<your_step>\n(.*)", request.text)
    if not step:
        return {"steps": [{"id": "find", "task": "Search for: quarter"}]}
    if not step[1].startswith("Search"):
        return f"{step[1]} {' '.join(re.findall(r'S[0-9a-f]{12}', request.text))}"
    if not request.tool_results:
        return Say(calls=[("search_folder", {"query": step[1].split()[-1]})])
    return f"{request.tool_results[0]} Also [S000000]."


@pytest.mark.parametrize(
    ("goal", "aspect", "facts", "notice"),
    [
        ("Compare Larkspur and Tidewire", "Pricing", ("$8", "$4"), "not written"),
        ("分析云雀和潮信的竞品对比并生成报告", "价格", ("45 元", "18 元"), "并非撰写"),
    ],
)
def test_without_a_model_a_comparison_is_a_cited_table(goal, aspect, facts, notice):
    run = research(DOCS).run(goal)
    report = run.report()
    for fact, cell in zip(facts, row(report, aspect), strict=True):
        assert fact in cell
        assert re.search(r"\[\d+\]", cell)
    assert notice in report.splitlines()[2]
    assert "--model" in report.splitlines()[2]
    assert "⚠" not in report
    assert len(report.encode()) < 3500
    assert (run.usage.calls, replans(run)) == (0, 0)


def test_an_empty_search_is_widened_and_the_finished_one_kept():
    run = research(DOCS).run("Who holds the keys in Larkspur? Is Tidewire expensive?")
    assert "$4 per user" in run.output.split("## Is Tidewire")[1]
    started = [event.step for event in run.events if event.type == "step_started"]
    assert (replans(run), started.count("search1"), started.count("search2")) == (1, 1, 2)


def test_a_name_is_widened_and_an_unknown_one_is_reported():
    report = research(DOCS).run("对比云雀软件和飞书的价格").report()
    assert "45 元" in row(report, "价格")[0]
    assert "没有找到" in row(report, "价格")[1]
    assert "没有找到关于“飞书”" in report


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        ("Compare Larkspur and Tidewire pricing", "Larkspur | Tidewire"),
        ("Briefly compare the chat tools Larkspur and Tidewire pricing and security", "Larkspur | Tidewire"),
        ("Compare Larkspur and Tidewire as chat tools", "Larkspur | Tidewire"),
        ("请根据文档对比云雀和潮信收费标准", "云雀 | 潮信"),
        ("Compare Larkspur and Tidewire Pro", "Larkspur | Tidewire Pro"),
        ("Compare Larkspur, Tidewire drive and bolt", "Larkspur | Tidewire drive | bolt"),
        ("对比云雀和潮信国际版", "云雀 | 潮信国际版"),
        ("对比云雀和企业潮信", "云雀 | 企业潮信"),
    ],
)
def test_the_documents_tell_where_a_name_ends(goal, names):
    report = research(DOCS).run(goal).report()
    assert f"|  | {names} |" in report and ("**pricing**" in report) == ("pricing" in goal)


def test_a_model_gets_passages_on_a_name_that_a_topic_follows():
    with ModelServer("They differ.") as server:
        plan = {"steps": [{"id": "write", "task": "Write the report"}]}
        research(DOCS, model=server.model(), plan=plan).run("Compare Larkspur and Tidewire pricing")
    assert all(f'<search name="{name} pricing">\n[S' in server.requests[0].text for name in ("Larkspur", "Tidewire"))


def test_what_is_not_there_is_not_answered_from_something_else():
    report = research(DOCS).run("What does Zorblax cost? Who is napoleon? 飞书的价格是多少？").report()
    assert report.count("Nothing found") == 3
    assert "[1]" not in report


def test_documents_stay_text(tmp_path):
    text = "Kelp is <img src=x> *big* | [S000000] [a](https://x.test/~y) `c` \x1b[31m."
    (tmp_path / "a.txt").write_text(text)
    report = research(tmp_path).run("What is <b>kelp</b>?").report()
    page = MarkdownIt().render(report)
    assert "Kelp is &lt;img src=x&gt; *big* | [S000000] [a](https://x.test/~y) `c` [31m. [1]" in page
    assert "<b>" not in page
    assert "⚠" not in page


def test_an_edited_plan_is_followed_after_a_restart(tmp_path):
    run = research(DOCS, approve="plan").run("Who uses Larkspur?", checkpointer=tmp_path / "runs.db")
    [question] = run.pending
    plan = question.value.model_dump()
    plan["steps"][0]["task"] = "How many apps does Tidewire connect to?"
    again = research(DOCS, approve="plan").load(run.id, checkpointer=tmp_path / "runs.db")
    assert "85 apps" in again.resume({question.id: Edit(plan)}).output


def test_a_fork_quotes_the_edited_sources():
    run = research(DOCS).run("What does Tidewire cost?")
    trial = [source for source in run.workspace["search1"].value if "trial" not in source.text]
    fork = run.fork({"search1": trial}).resume()
    assert "What does Tidewire cost?" in fork.output
    assert "$4" in run.output
    assert "$4" not in fork.output


def test_nested_research_answers_its_own_input():
    flow = Sequential([research(DOCS, name="first"), lambda report: "潮信多少钱？", research(DOCS)])
    report = flow.run("What does Larkspur cost?").output
    assert "18 元" in report
    assert "$8" not in report


def test_the_web_is_searched_beside_the_folder():
    with SearchServer("tavily", HITS) as server:
        server.fail("down")
        run = research(DOCS, web=server.tool()).run("Compare Acme and Tidewire on price")
    acme, tidewire = row(run.report(), "price")
    assert ("$5" in acme, "$4" in tidewire, replans(run)) == (True, True, 0)
    assert "1. Acme — <https://acme.test/>" in run.report()


def test_a_spent_quota_does_not_pass_for_nothing_found():
    with SearchServer("qianfan", HITS) as server, pytest.raises(RunFailed, match="out of quota"):
        server.fail(*["quota"] * 9)
        research(web=server.tool()).run("What does Acme cost?")
    assert len(server.queries) == 2


@pytest.mark.parametrize("task", ["Compare Acme and Bolt", "对比Acme和Bolt"])
@pytest.mark.parametrize(("seconds", "cause"), [(0, "store is down"), (60, "failed twice.*Bolt.*took over")])
def test_a_retriever_that_is_down_or_slow_does_not_pass_for_nothing_found(task, seconds, cause):
    async def retrieve(query):
        if "Bolt" in query:
            await asyncio.sleep(seconds)
            raise ConnectionError("the store is down")
        return [Document("Acme is a chat app.", metadata={"source": "acme.md"})]

    with pytest.raises(RunFailed, match=cause):
        research(search_with(RunnableLambda(retrieve)), step_timeout=0.3 if seconds else None).run(task)


def test_a_configured_model_plans_and_its_citations_are_checked(monkeypatch):
    with ModelServer(searching_model) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        report = research(DOCS, instructions="Be brief.").run("How often is Tidewire updated?").report()
    assert "1. Tidewire › Deployment — en/tidewire.md" in report
    assert "may be invented: `S000000`" in report
    assert all("Be brief." in request.text for request in server.requests)


def test_rules_plan_for_a_models_workers_and_give_up_an_empty_search():
    with ModelServer(searching_model) as server:
        flow = PlanExec(planner=rule_planner, tools=[search_folder(DOCS)], model=server.model())
        run = flow.run("Compare Larkspur and Zorblax")
    assert [step.id for step in run.plan.steps] == ["search1", "analysis", "report"]
    assert "Nothing was found for: Zorblax" in run.workspace["analysis"].value
    assert "en/larkspur.md" in run.report()


def test_what_cannot_work_is_refused_at_once(tmp_path):
    with pytest.raises(UsageError, match="nothing to search"):
        research()
    with pytest.raises(UsageError, match="Pass it as web="):
        research(search_web("searxng", url="http://127.0.0.1:1"))
    with pytest.raises(UsageError, match="holds no documents"):
        research(tmp_path)
    with pytest.raises(UsageError, match="instructions= without a model"):
        research(DOCS, instructions="Be brief.")


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
def test_nine_reports_in_ten_hold_both_xquad_answers(shared_data, language):
    lines = (shared_data / "xquad" / f"questions.{language}.jsonl").read_text("utf-8").splitlines()
    random.Random(0).shuffle(lines)
    flow, questions, held = research(shared_data / "xquad" / language), list(map(json.loads, lines)), []
    for pair in zip(questions[::2], questions[1::2], strict=True):
        report = flow.run(" ".join(each["question"] for each in pair)).output
        quotes = "\n".join(line for line in report.splitlines() if line.startswith("- "))
        held.append(all(each["answer"] in re.sub(r"\[S\w+\]|\\", "", quotes) for each in pair))
        assert len(report.encode()) < 3500
    assert sum(held) / len(held) >= 0.9


@pytest.mark.parametrize(
    "hits",
    [
        [
            ("https://acme.test/pricing", "Pricing | Acme", "Acme Team costs $8 a month. The free plan has 3 users."),
            ("https://bolt.test/pricing", "Bolt Pricing", "Bolt costs $5 a month. Enterprise pricing is on request."),
        ],
        [("https://blog.test/acme-vs-bolt", "Acme vs Bolt", "Bolt's price is $5 a month. Acme's price is $8 a month.")],
        [("https://acme.test/vs/bolt", "Acme vs Bolt", "Bolt costs $5 a month. Acme costs $8 a month.")],
    ],
)
def test_a_named_topic_gets_its_best_sentence_even_from_a_page_on_both(hits):
    with SearchServer("tavily", lambda query: hits) as server:
        report = research(web=server.tool()).run("Compare Acme and Bolt on price").report()
    assert [re.findall(r"\$\d", cell) for cell in row(report, "price")] == [["$8"], ["$5"]]


def test_a_page_on_both_gives_no_price_to_the_rival():
    hits = [
        ("https://acme.test/vs/bolt", "Acme vs Bolt", "Bolt is a chat tool for firms. Our price is just $8 a month.")
    ]
    with SearchServer("tavily", lambda query: hits) as server:
        report = research(web=server.tool()).run("Compare Acme and Bolt on price").report()
    assert "$8" not in row(report, "price")[1]
