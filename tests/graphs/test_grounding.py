"""A research job's models get the facts and their own instructions, and their claims are verified."""

import json
import re

import pytest

from tests.support.search_server import Page, SearchServer
from troupeflow import Agent, Budget, PlanExec, RunFailed, Tool, read_page, research, search_folder
from troupeflow.nodes.research.queries import queries_for
from troupeflow.nodes.research.roles import Writer
from troupeflow.state.errors import UsageError
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

TASK = "Compare Acme and Bolt on price"
STEPS = [
    {"id": "acme", "task": "Find the price of Acme"},
    {"id": "bolt", "task": "Search for: Bolt"},
    {"id": "report", "task": "Write it up", "needs": ["acme", "bolt"]},
]
ONE_STEP = [{"id": "report", "task": TASK}]


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "acme.md").write_text("# Acme\n\nThe price of Acme is $19 a seat. It has no Android app.")
    (tmp_path / "bolt.md").write_text("# Bolt\n\nBolt costs $11 a seat.")
    (tmp_path / "cogs.md").write_text("# Cogs\n\nThe price is $6. The price never changes.")
    return tmp_path


def prompt(run, path):
    return "\n".join(message.text for message in run.messages(path)[:2])


def id_of(docs, name):
    return search_folder(docs).search(name)[0].id


def copying(messages):
    """Calls no tool, and repeats each passage that has a price."""
    found = re.findall(r"\[(S\w+)\] .*\n(.*?\$\d+ a seat)", messages[-1].text)
    return " ".join(f"{text} [{name}]." for name, text in found) or "Nothing."


def test_a_model_that_calls_no_tool_has_the_facts(docs):
    run = research(docs, model=FunctionModel(copying), plan=STEPS).run(TASK)
    assert "$11" in run.workspace["bolt"].value
    assert run.report().startswith("The price of Acme is $19 a seat [1]. Bolt costs $11 a seat [2].\n\n## Sources")
    assert "$6" not in prompt(run, "report")


def test_each_role_gets_only_its_own_instructions(docs):
    model = FunctionModel(lambda messages: {"steps": STEPS} if "You plan" in messages[0].text else copying(messages))
    run = research(docs, model=model, instructions="Be brief.").run(TASK)
    told = {
        path: [word for word in ("a step of its own", "cite its", "Markdown", "Be brief") if word in prompt(run, path)]
        for path in ("@plan", "acme", "report")
    }
    assert told == {
        "@plan": ["a step of its own", "Be brief"],
        "acme": ["cite its", "Be brief"],
        "report": ["cite its", "Markdown", "Be brief"],
    }


@pytest.mark.parametrize(
    ("task", "in_chinese"),
    [
        ("分析Acme和Bolt的竞品对比并生成报告", True),
        (TASK, False),
        ("Acmeの料金は何円？", False),
        ("Who owns 阿里巴巴集团 Acme?", False),
        ("Tell me about 阿里巴巴集团", False),
    ],
)
def test_each_role_is_told_last_to_write_chinese_if_the_task_is(docs, task, in_chinese):
    model = FunctionModel(lambda messages: {"steps": STEPS} if "You plan" in messages[0].text else copying(messages))
    run = research(docs, model=model).run(task)
    assert {"请用中文" in prompt(run, path).splitlines()[-1] for path in ("@plan", "acme", "report")} == {in_chinese}
    assert ("<compare>\nAcme, Bolt\n</compare>" in prompt(run, "@plan")) == in_chinese


def test_a_step_begun_without_the_closing_lines_repeats_no_call(docs, monkeypatch):
    model = ScriptedModel([tool_call("search_folder", query="Bolt"), "完成。"])
    with monkeypatch.context() as earlier:
        earlier.setattr(Writer, "closing", lambda *_: [])
        run = research(docs, model=model, plan=ONE_STEP).run("对比Acme和Bolt的价格", budget=Budget(calls=1))
    assert (run.status, run.resume(budget=Budget(calls=2)).output) == ("paused", "完成。")
    assert "请用中文" not in prompt(run, "report")


def test_a_step_keeps_its_queries_when_its_task_is_read_in_a_new_way(docs, monkeypatch):
    model = ScriptedModel([tool_call("search_folder", query="Bolt"), "Done."])
    with monkeypatch.context() as earlier:
        earlier.setattr("troupeflow.nodes.research.roles.queries_for", lambda *_: queries_for("Acme"))
        run = research(docs, model=model, plan=ONE_STEP).run(TASK, budget=Budget(calls=1))
    assert run.resume(budget=Budget(calls=2)).output == "Done."
    assert model.requests[1][1] == model.requests[0][1]


@pytest.mark.parametrize("calls", [1, 2, 3])
def test_a_run_begun_with_no_briefing_repeats_no_call(docs, tmp_path_factory, calls):
    """As the release began its runs: with other instructions, and no first search."""
    replies = ["No plan.", {"steps": ONE_STEP}, tool_call("search_folder", query="Bolt"), "Done."]
    model, store = ScriptedModel(replies), tmp_path_factory.mktemp("store") / "runs.db"
    then = PlanExec(name="research", model=model, tools=[search_folder(docs)], instructions="This is research.")
    run = then.run(TASK, checkpointer=store, budget=Budget(calls=calls))
    run = research(docs, model=model).load(run.id, checkpointer=store).resume(budget=Budget(calls=9))
    assert (run.output, run.usage.calls) == ("Done.", 4)
    assert len(model.requests[1]) == len(model.requests[3]) == 4


@pytest.mark.parametrize("options", [{}, {"description": "Search our files."}])
def test_the_planner_is_told_once_what_the_folder_holds(docs, options):
    folder = search_folder(docs, **options)
    run = research(folder, model=ScriptedModel([{"steps": ONE_STEP}, "Done."])).run(TASK)
    assert prompt(run, "@plan").count(folder.overview()) == 1


@pytest.mark.parametrize(
    ("task", "longest"),
    [("Compare Acme and Bolt on speed and price", 7000), ("Research the speed and price of Acme and Bolt.", 10_000)],
)
def test_each_aspect_has_its_share_of_a_prompt_that_stays_short(docs, task, longest):
    pages = [f"## Speed {n}\n\n" + " ".join(f"Speed test{n}x{word}." for word in range(40)) for n in range(30)]
    (docs / "acme.md").write_text("\n\n".join(["# Acme", *pages, "## Other\n\nIts price is $19."]))
    plan = [{"id": "a", "task": task}, {"id": "report", "task": "Write it up", "needs": ["a"]}]
    run = research(docs, model=ScriptedModel(["Found.", "Done."]), plan=plan).run("Compare Acme and Bolt")
    assert "$19" in prompt(run, "a")
    assert len(prompt(run, "a")) < longest


@pytest.mark.parametrize(
    ("task", "pairs"),
    [
        ("Collect details about Acme, including its price and rate limits.", "Acme price|Acme rate limits"),
        ("收集Acme的定价、并发及个人信息等资料，并整理要点。", "Acme 定价|Acme 并发|Acme 个人信息"),
        ("Is Acme faster than Bolt?", "Acme faster|Bolt faster"),
        ("Find out whether Acme can mount a tape.", ""),
        ("Find the size, and the growth, of the market", ""),
    ],
)
def test_a_steps_topics_are_read_as_planners_word_them(task, pairs):
    [query] = queries_for(task, ["Acme", "Bolt"])
    assert ("|".join(map(" ".join, query.narrower)), query.text) == (pairs, queries_for(task)[0].text)


@pytest.mark.parametrize(
    "task",
    [
        "What is the speed of Acme, and what is its price?",
        "Which is better for a shop, Acme or Bolt? I care about speed and price.",
        "We use Acme. What is the price?",
    ],
)
def test_each_topic_is_searched_for_in_the_manual_that_the_task_names(tmp_path, task):
    def pages(words):
        return [f"## {words} {n}\n\n" + " ".join(f"{words} test{n}x{at}." for at in range(40)) for n in range(30)]

    other = "## Other\n\nIts price is $19. " + " ".join(f"More word{at}." for at in range(40))
    for name, parts in {"acme": [*pages("Speed"), other], "bolt": pages("Price")}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "manual.md").write_text("\n\n".join(parts))
    run = research(tmp_path, model=ScriptedModel(["Done."]), plan=[{"id": "a", "task": task}]).run(task)
    assert "$19" in prompt(run, "a")


def test_a_search_that_code_cannot_make_first_is_warned_of(docs):
    with pytest.warns(UserWarning, match="'other' is inside Tool"):
        research(docs, model=FunctionModel(copying), tools=[Tool(search_folder(docs, name="other"), timeout=5)])


def test_a_step_that_names_a_compared_thing_still_finds_other_documents(docs):
    plan = [{"id": "a", "task": "Find Acme's price and Cogs' price"}, {"id": "b", "task": "Write", "needs": ["a"]}]
    run = research(docs, model=FunctionModel(copying), plan=plan).run(TASK)
    assert "$19" in prompt(run, "a") and "$6" in prompt(run, "a")


def test_the_summing_up_has_what_the_plan_left_out(docs):
    plan = [STEPS[0], {"id": "more", "task": "Acme's apps"}]
    assert "$11" in research(docs, model=FunctionModel(copying), plan=plan).run(TASK).output


def test_invented_prices_are_marked_and_the_top_says_that_nothing_is_cited(docs):
    report = research(docs, model=ScriptedModel(["Acme is $29. Bolt is $19."]), plan=ONE_STEP).run(TASK).report()
    top, _, body = report.splitlines()
    assert top.startswith("> ⚠ This report cites no source")
    assert body == "Acme is $29. [⚠ in no passage: $29] Bolt is $19. [⚠ said of something else: $19]"


def test_an_empty_search_is_repaired_once_and_then_reported_as_not_found(docs):
    again = {"steps": [{"id": "find", "task": "Zorblax Ltd"}]}
    model = ScriptedModel(["It is $5.", "Try its full name.", again, "It was not found."])
    report = research(docs, model=model, plan=[{"id": "find", "task": "Zorblax"}]).run("Zorblax").report()
    model.assert_finished()
    assert report.startswith("> ⚠ This report cites no source. The searches found nothing.")
    assert "Searched, and nothing was found: `Zorblax`, `Zorblax Ltd`" in report


def test_a_search_that_failed_is_reported_as_not_searched(docs):
    with SearchServer("tavily") as server:
        server.fail(*["quota"] * 9)
        model = ScriptedModel([tool_call("search_web", query="Bolt reviews"), f"$11 [{id_of(docs, 'Bolt')}]."])
        run = research(docs, web=server.tool(), model=model, plan=ONE_STEP).run(TASK)
    assert "Not searched. The tool 'search_web' failed" in prompt(run, "report")
    failed = next(line for line in run.report().splitlines() if "Not searched, because the search failed" in line)
    assert "`search_web: Bolt reviews`" in failed
    assert "`search_web: Acme price`" in failed
    assert "nothing was found" not in run.report()


def test_an_answer_made_when_each_search_failed_is_no_answer():
    with SearchServer("tavily") as server, pytest.raises(RunFailed, match="out of quota"):
        server.fail(*["quota"] * 9)
        research(web=server.tool(), model=ScriptedModel(["It is $5."]), plan=ONE_STEP, max_replans=0).run(TASK)


def test_the_web_is_not_searched_for_a_step_that_has_others_findings():
    with SearchServer("tavily", lambda query: [(f"https://a.test/{len(query)}", query, "Text.")]) as server:
        research(web=server.tool(), model=FunctionModel(copying), plan=STEPS).run(TASK)
    assert sorted(server.queries) == ["Bolt", "price of Acme"]


def test_a_resumed_step_keeps_its_passages_though_the_folder_changed(docs, tmp_path_factory):
    model, store = (
        ScriptedModel([tool_call("search_folder", query="Cogs"), "Done."]),
        tmp_path_factory.mktemp("s") / "r",
    )
    run = research(docs, model=model, plan=ONE_STEP).run(TASK, checkpointer=store, budget=Budget(calls=1))
    (docs / "bolt.md").write_text("# Bolt\n\nBolt costs $99 a seat.")
    research(docs, model=model, plan=ONE_STEP).load(run.id, checkpointer=store).resume(budget=Budget(calls=9))
    assert len(model.requests) == 2
    assert model.requests[1][1].text == model.requests[0][1].text


def verdicts(*supported):
    return {"verdicts": [{"claim": n, "supported": it, "reason": "It has none."} for n, it in enumerate(supported, 1)]}


def test_verifying_a_sound_report_costs_one_call(docs):
    draft = f"# Prices\n\nAcme is $19 [{id_of(docs, 'Acme')}]."
    run = research(docs, model=ScriptedModel([draft, verdicts(True)]), plan=ONE_STEP, verify=True).run(TASK)
    assert (run.output, run.usage.calls) == (draft, 2)
    assert "no Android app" in prompt(run, "@verify")


def test_the_writer_mends_once_and_what_still_fails_is_marked(docs):
    acme, bolt = id_of(docs, "Acme"), id_of(docs, "Bolt")
    table = "| | Acme | Bolt |\n|-|-|-|\n| App | {} | {} |\n| Price | $19 [{}] | {} [{}] |"
    draft = table.format(f"Android [{acme}]", "iOS", acme, "$12", bolt)
    mended = table.format(f"No Android [{acme}]", "iOS", acme, "$11", bolt)
    model = ScriptedModel([draft, verdicts(False, False, True, True), mended, verdicts(True, True)])
    run = research(docs, model=model, plan=ONE_STEP, verify=True, check=lambda report: "$11" in report).run(TASK)
    assert "(App, Acme) Android" in prompt(run, "@verify")
    assert "It has none." in prompt(run, "@mend")
    assert "$12 is in no passage" in prompt(run, "@mend")
    assert run.report().splitlines()[2:4] == [
        "| App | No Android [1] | iOS [⚠ not supported by its passages] |",
        "| Price | $19 [1] | $11 [2] |",
    ]
    assert run.plan.steps[0].id == "report"


def test_the_writer_mends_under_the_users_instructions(docs):
    model = ScriptedModel(["Acme is dear.", verdicts(False), "Acme ist teuer.", verdicts(True)])
    run = research(docs, model=model, plan=ONE_STEP, verify=True, instructions="Write in German.").run(TASK)
    assert model.requests[2][0].text.endswith("Write in German.") and run.output == "Acme ist teuer."


def test_the_writer_is_told_why_a_verified_report_failed_its_check(docs):
    def ends_well(report):
        assert report.endswith("Buy it."), "End with advice"

    model = ScriptedModel(["Acme is dear.", verdicts(True), "Buy it.", verdicts(True)])
    research(docs, model=model, plan=ONE_STEP, verify=True, check=ends_well, retries=1).run(TASK)
    assert "End with advice" in model.requests[2][-1].text


def test_a_follow_up_is_verified_against_the_passages_of_earlier_turns_too(docs):
    claim = f"Acme is $19 [{id_of(docs, 'Acme')}]."
    model = ScriptedModel([claim, verdicts(True), claim, verdicts(True)])
    plan = {"steps": [{"id": "report", "task": "Answer"}]}
    turn = research(docs, model=model, plan=plan, verify=True).run("Acme").follow_up("Bolt")
    assert "$19" in model.requests[-1][-1].text.rpartition("<passages>")[2].partition("</passages>")[0]
    assert turn.report().startswith("Acme is $19 [1].")


@pytest.mark.parametrize(
    ("draft", "judged", "reply"),
    [
        ("Acme works offline [{}].", [False], "I have corrected the report on Acme as requested."),
        ("Acme is $19 [{}]. It works offline.", [True, False], "Acme is $19, as the passages say."),
    ],
)
def test_a_correction_must_be_the_report_with_its_citations(docs, draft, judged, reply):
    report = verified(docs, draft.format(id_of(docs, "Acme")), verdicts(*judged), *[reply] * 3).report()
    assert "works offline" in report and UNSUPPORTED in report


def test_a_correction_may_take_back_the_only_claim(docs):
    draft = f"Acme works offline [{id_of(docs, 'Acme')}]."
    assert verified(docs, draft, verdicts(False), "The documents do not say.", verdicts(True)).output.endswith(
        "not say."
    )


def test_a_judge_that_skips_a_claim_is_asked_again(docs):
    model = ScriptedModel(["Acme is dear. Bolt is not.", verdicts(True), verdicts(True, True)])
    research(docs, model=model, plan=ONE_STEP, verify=True).run(TASK)
    assert "no verdict for claim 2" in model.requests[-1][-1].text


UNSUPPORTED = "[⚠ not supported by its passages]"


def verified(docs, *replies):
    return research(docs, model=ScriptedModel(list(replies)), plan=ONE_STEP, verify=True).run(TASK)


def test_a_report_in_a_block_of_code_after_a_lead_is_still_verified(docs):
    draft = f"Acme works offline [{id_of(docs, 'Acme')}]."
    run = verified(docs, draft, verdicts(False), f"Here it is:\n```markdown\n{draft}\n```", verdicts(True))
    assert f"Acme works offline [1]. {UNSUPPORTED}" in run.report()


@pytest.mark.parametrize("reply", ["Acme is $19.", "I have corrected the report as you asked. Is there anything else?"])
def test_a_correction_that_is_only_a_fragment_does_not_replace_the_report(docs, reply):
    draft = "Acme has no Android app, and Bolt is the cheaper of the two. Acme works offline."
    report = verified(docs, draft, verdicts(True, False), *[reply] * 3).report()
    assert f"{draft} {UNSUPPORTED}" in report


def test_a_correction_may_drop_advice_that_rests_on_a_fault_and_keeps_a_claim_that_sounds_like_a_note(docs):
    start, cited = (
        "Acme has no Android app, and Bolt is the cheaper of the two for small teams.\n\n",
        id_of(docs, "Acme"),
    )
    mended = f"{start}Other files that are unchanged are skipped [{cited}]."
    judged = verdicts(True, False, True, True)
    assert verified(docs, f"{start}It is red. Buy one. Hurry.", judged, mended, verdicts(True)).output == mended


@pytest.mark.parametrize("end", ["", "\n\n(The remaining sections are unchanged.)"])
def test_a_correction_that_stops_early_does_not_replace_the_report(docs, end):
    start = (
        "Acme has no Android app, and Bolt is the cheaper of the two for small teams that pay by the seat. It is {}."
    )
    draft = start.format("red") + "\n\nSign up today." + " Hurry." * (not end)
    judged = verdicts(True, False, True, *[True] * (not end))
    assert "Sign up today." in verified(docs, draft, judged, *[start.format("blue") + end] * 3).output


@pytest.mark.parametrize(
    "reply",
    [
        "Here is the corrected report:\n\n---\n\n{}\n\n---\n\n**Changes made:**\n- Red is blue.",
        "```markdown\n{}\n```\n\nI have corrected the colour.",
        "以下是修正后的报告：\n{}\n\n修改说明：改了颜色。",
        "Sure.\n<report>\n{}\n</report>\nDone.",
    ],
)
def test_remarks_around_a_correction_stay_out_of_the_report(docs, reply):
    report = "Acme is {}.\n\nChanges: few."
    replies = report.format("red"), verdicts(False, True), reply.format(report.format("blue")), verdicts(True)
    assert verified(docs, *replies).output == report.format("blue")


@pytest.mark.parametrize("link", ["([Acme](https://acme.test/))", "[1](https://acme.test/)"])
def test_a_page_cited_by_its_address_is_verified_whole_and_cited_once(link):
    draft = f"Acme is $19 {link}. It is red."
    model = ScriptedModel([tool_call("search_web", query="seat"), draft, verdicts(True, False), draft])
    with SearchServer("tavily") as server:
        server.hits = lambda query: [("https://acme.test/", "Acme", "It is $19." if query == "seat" else "A chat app.")]
        run = research(web=server.tool(), model=model, plan=ONE_STEP, verify=True).run(TASK)
    assert "It is $19." in prompt(run, "@verify").partition("<claims>")[0]
    assert (run.report().count("[1]"), run.report().count("⚠")) == (1, 1)


def test_a_tick_is_judged_and_a_claim_is_shown_with_the_thing_above_it(docs):
    draft = "| | Acme |\n|-|-|\n| App | ✅ |\n\n## Acme\n### Price\nIt is low.\n## Bolt\n### Price\nIt is low."
    asked = prompt(verified(docs, draft, verdicts(True, True, True)), "@verify")
    assert "1. (App, Acme) ✅\n2. (Acme › Price) It is low.\n3. (Bolt › Price) It is low." in asked


@pytest.mark.parametrize(
    ("said", "is_marked"),
    [(["是"], False), (["Yes."], False), (["partially"], True), ([None], True), ([False, True], True)],
)
def test_only_a_clear_yes_supports_a_claim(docs, said, is_marked):
    bare_list = json.dumps([{"claim": 1, "supported": each} for each in said])
    assert (UNSUPPORTED in verified(docs, "Acme is dear.", bare_list, "Acme is dear.").report()) == is_marked


def test_the_last_step_is_told_to_give_the_report_whatever_its_task(docs):
    steps = [*STEPS, {"id": "review", "task": "Review the report", "needs": ["report"]}]
    run = research(docs, model=FunctionModel(copying), plan=steps).run(TASK)
    assert ["whole report" in prompt(run, path) for path in ("report", "review")] == [False, True]


def test_markdown_that_is_an_example_or_not_chinese_stays_as_commonmark_has_it(docs):
    cited = f"[{id_of(docs, 'Acme')}]"
    report = f"**_Note:_** Acme is $19 {cited}. Write:\n\n```markdown\n# Title {cited}\n```"
    page = research(docs, model=ScriptedModel([report]), plan=ONE_STEP).run(TASK).report(format="html")
    assert "<strong><em>Note:</em></strong>" in page and "# Title" in page


def test_bold_text_may_end_in_chinese_punctuation(docs):
    run = research(docs, model=ScriptedModel(["**结论：**甲更贵，见`2**3**4`。"]), plan=ONE_STEP).run(TASK)
    assert "<strong>结论：</strong>甲更贵，见<code>2**3**4</code>" in run.report(format="html")


def test_verifying_needs_a_model(docs):
    with pytest.raises(UsageError, match="verify= without a model"):
        research(docs, verify=True)


@pytest.mark.parametrize("first", [[], [tool_call("search_web", query="Acme")]])
def test_a_page_may_be_cited_by_the_address_that_redirected_to_it(first):
    with SearchServer("searxng") as server:
        url = f"{server.url}/old"
        server.hits = [(url, "Acme", "Plans for teams.")]
        server.pages["/old"] = Page("", 301, {"Location": "/new"})
        server.pages["/new"] = Page("It costs $8.", headers={"Content-Type": "text/plain"})
        model = ScriptedModel([*first, tool_call("read_page", url=url), f"It costs $8 ([Acme]({url}))."])
        tools = [read_page.with_options(allow_private="127.0.0.1"), server.tool()]
        report = Agent("reader", "Answer.", tools=tools, model=model).run("What does Acme cost?").report()
    assert ("[1]" in report, "⚠" in report) == (True, False)


def test_verifying_knows_the_address_that_redirected(docs):
    with SearchServer("searxng") as server:
        url = f"{server.url}/old"
        server.pages["/old"] = Page("", 301, {"Location": "/new"})
        server.pages["/new"] = Page("It costs $8.", headers={"Content-Type": "text/plain"})
        draft = f"It costs $8 ([Acme]({url}))."
        model = ScriptedModel([tool_call("read_page", url=url), draft, verdicts(True)])
        tools, plan = [read_page.with_options(allow_private="127.0.0.1")], [{"id": "report", "task": "Answer"}]
        assert research(docs, model=model, tools=tools, plan=plan, verify=True).run(TASK).output == draft
    model.assert_finished()


@pytest.fixture
def manuals(tmp_path):
    """Each has many pages that say "features", "overview" and "retries" more often than those that matter."""
    for name in ("Acme", "Bolt"):
        folder = tmp_path / name.lower()
        (folder / "api").mkdir(parents=True)
        (folder / "README.md").write_text(
            f"# {name}\n\n{name} is a job queue.\n\n## Features\n\n- {name} runs cron jobs"
        )
        (folder / "guide.md").write_text(f"# Guide\n\n## Retries\n\n{name} can retry a failed job up to nine times.")
        flags = (
            f"## flag_{n}\n\nOverview of features, retries and more retries: "
            + " ".join(f"x{n}y{at}" for at in range(70))
            for n in range(30)
        )
        (folder / "api" / "flags.md").write_text("\n\n".join(["# Overview of features and retries", *flags]))
    return tmp_path


@pytest.mark.parametrize(
    ("task", "needed"),
    [
        ("Compare Acme and Bolt", ["Acme is a job queue", "Bolt is a job queue", "Bolt runs cron jobs"]),
        ("Gather information about Bolt", ["Bolt is a job queue"]),
        ("收集Acme的产品概况和核心功能", ["Acme is a job queue", "Acme runs cron jobs"]),
        ("Compare Acme and Bolt on retries", ["Acme can retry a failed job", "Bolt can retry a failed job"]),
    ],
)
def test_a_model_is_first_given_what_a_thing_is_and_does(manuals, task, needed):
    plan = [{"id": "a", "task": task}, {"id": "report", "task": "Write it up", "needs": ["a"]}]
    run = research(manuals, model=ScriptedModel(["Found.", "Done."]), plan=plan).run("Compare Acme and Bolt")
    assert [fact for fact in needed if fact not in prompt(run, "a")] == []


def wordy(heading, sentence):
    return f"# {heading}\n\n{sentence} " + " ".join(f"{heading[-3:]:x<6}{n}" for n in range(70)) + ".\n\n"


@pytest.mark.parametrize(
    ("task", "name", "text"),
    [
        (
            "Compare Acme and Bolt on price, safety, speed, support, mail, logs and tags",
            "prices.csv",
            "Plan,Price\nTeam,$19",
        ),
        (
            "Compare Acme and Bolt",
            "README.md",
            "# Acme\n\nAcme is a queue.\n\n## Price\n\n|Plan|Price|\n|-|-|\n|Team|$19|",
        ),
        (
            "Compare Acme and Bolt on features",
            "guide.md",
            "# Guide\n\nAcme is quick.\n\n## Features\n\n- Takes $19 bills",
        ),
        ("对比Acme和Bolt的定位", "guide.md", "# 指南\n\n请先安装。\n\n## 定位\n\n卫星定位每月 $19。"),
    ],
)
def test_the_openings_of_pages_and_prose_on_a_topic_push_out_no_fact(manuals, task, name, text):
    pages = {
        f"{it}.md": wordy(it, f"Acme supports {it}")
        for it in ("Safety", "Speed", "Support", "Mail", "Logs", "Tags", *"ABCDEFGHI")
    }
    pages["terms.md"] = "".join(wordy(f"Price {it}", "Acme offers a fair price for") for it in ("news", "tax"))
    for file, content in (pages | {name: text}).items():
        (manuals / "acme" / file).write_text(content, "utf-8")
    run = research(manuals, model=ScriptedModel(["Done."]), plan=[{"id": "a", "task": task}]).run(task)
    assert "$19" in prompt(run, "a")


def test_another_edition_is_not_presented_as_the_product(manuals):
    (manuals / "acme-pro").mkdir()
    (manuals / "acme-pro" / "README.md").write_text(
        "# Acme Pro\n\nAcme Pro is a cluster.\n\n## Features\n\n- Has shards"
    )
    task = "Compare Acme and Acme Pro"
    said = prompt(research(manuals, model=ScriptedModel(["Done."]), plan=[{"id": "a", "task": task}]).run(task), "a")
    assert said.index("Acme runs cron jobs") < said.index("Has shards")
