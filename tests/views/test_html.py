import re
from html.parser import HTMLParser

import pytest
from langchain_core.messages import AIMessage

from tests.views.flows import MARKUP, debate, function, repaired, replying
from troupeflow import Agent, Context, Function, Sequential, WorkflowState, search_folder
from troupeflow.state.plan import Plan
from troupeflow.state.usage import Usage
from troupeflow.testing import ScriptedModel


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.text, self.attributes = "", set()
        self.feed(shown if isinstance(shown, str) else shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_an_entry_shows_its_prompt_tool_calls_and_sources(tmp_path):
    (tmp_path / "prices.md").write_text("The Team plan costs $8.")
    search = AIMessage("", tool_calls=[{"name": "search_folder", "args": {"query": "Team plan"}, "id": "1"}])
    agent = Agent("a", "Find prices.", model=ScriptedModel([search, "Eight dollars."]), tools=[search_folder(tmp_path)])
    text = Page(agent.run("How much?").workspace["a"]).text
    expected = ["Eight dollars.", "Find prices.", "How much?", '{"query": "Team plan"}', "1 source", "prices.md"]
    assert [words for words in expected if words not in text] == []


def test_names_and_output_stay_text_in_every_display():
    run = Sequential([Agent(MARKUP, MARKUP, model=replying(MARKUP))], name=MARKUP).run(MARKUP)
    plan = Plan(steps=[{"id": MARKUP, "task": MARKUP}, {"id": "b", "task": "", "needs": [MARKUP]}])
    diff = run.diff(run.fork({MARKUP: MARKUP + "!"}))
    for shown in (run.workspace, run.workspace[MARKUP], run.usage, plan, diff, run._repr_mimebundle_()["text/html"]):
        page = Page(shown)
        assert MARKUP in page.text
        assert "onerror" not in page.attributes


def test_a_plan_shows_its_steps_and_their_graph():
    html = repaired().run("go").plan._repr_html_()
    assert "3 steps" in html and "do c" in html and "<img" in html


@pytest.mark.parametrize("needs", [["a"], ["nowhere"], ["b"]])
def test_a_plan_that_could_not_run_is_still_shown(needs):
    plan = Plan(steps=[{"id": "a", "task": "first", "needs": needs}, {"id": "b", "task": "second", "needs": ["a"]}])
    assert "second" in Page(plan).text


def test_unknown_usage_is_not_shown_as_zero():
    assert Page(Usage(calls=1, input_tokens=None, output_tokens=None, cost=None)).text.count("unknown") == 4


def test_a_diff_marks_the_changed_words_and_tells_what_each_run_cost():
    run = debate().run("go")
    html = run.diff(run.fork({"analysis/bear": "Never."}).resume())._repr_html_()
    assert re.search("<del[^>]*>No</del>.*<ins[^>]*>Never</ins>", html)
    assert re.findall(r"run \w+</span></td>.*?nowrap\">(\d+)<", html) == ["3", "1"]


def test_a_diff_shows_an_update_that_differs():
    class State(WorkflowState):
        price: int

    def priced(price):
        def note(context: Context):
            context.update(price=price)

        return Function(note, state=State).run("go")

    assert re.search("(?s)price = .*<del[^>]*>45</del>.*<ins[^>]*>90</ins>", priced(45).diff(priced(90))._repr_html_())


def test_a_huge_value_is_clipped_and_a_late_difference_still_shows():
    text = "word " * 200_000
    run = Sequential([function("big", lambda task: text + "old")]).run("go")
    assert len(run.workspace._repr_html_()) < 10_000
    assert "more characters" in Page(run.workspace["big"]).text
    assert ">new</ins>" in run.diff(run.fork({"big": text + "new"}))._repr_html_()
