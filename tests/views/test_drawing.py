import io
import itertools
import random
import re
import socket
import sys
from xml.etree import ElementTree

import networkx as nx
import pygraphviz
import pytest

from tests.views.flows import MARKUP, broken, cards, debate, function, links, repaired, replying, statuses, step
from troupeflow import Agent, Competitive, Function, Handoff, Loop, Map, Pipeline, PlanExec, RunFailed, Sequential
from troupeflow.state.errors import UsageError
from troupeflow.state.outline import Outline
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call
from troupeflow.views.drawing import draw, to_networkx
from troupeflow.views.language import speaking
from troupeflow.views.layout import lay_out

NAMES = ["开始", "结束", "end", 'a"b（c）']


def failed(flow):
    with pytest.raises(RunFailed) as failure:
        flow.run("go")
    return failure.value.run


def test_awkward_names_are_four_mermaid_nodes_with_ascii_ids_and_quoted_labels():
    mermaid = Sequential([function(name) for name in NAMES]).draw("mermaid")
    nodes = dict(re.findall(r'^ +(n\d+)\("([^"]*)"\)$', mermaid, re.M))
    assert [label.split("<br/>")[0] for label in nodes.values()] == ["开始", "结束", "end", "a#34;b（c）"]
    assert all(f"{source} --> {target}\n" in mermaid for source, target in itertools.pairwise(nodes))


@pytest.mark.parametrize("name", [*NAMES, MARKUP, "ends in \\"])
def test_names_stay_text_in_svg_and_dot(name):
    flow = Sequential([Sequential([function(name)], name=name)])
    assert [path for path, _, _ in cards(flow.draw())] == [name, f"{name}/{name}"]
    assert "<img" not in flow.draw() + flow.draw("mermaid")
    rendered = pygraphviz.AGraph(string=flow.draw("dot")).draw(format="svg", prog="dot")
    assert [each.text for each in ElementTree.fromstring(rendered).iterfind(".//{*}text")].count(name) == 2


def test_control_characters_in_an_error_leave_the_svg_well_formed():
    def fails(value):
        raise ValueError("bad\x00\x1b[31m\ufffe")

    assert "bad\\x00\\x1b[31m\\ufffe" in cards(failed(function("f", fails)).draw())[0][2]


def test_drawing_needs_no_socket(monkeypatch):
    flow = debate()
    monkeypatch.setattr(socket, "socket", None)
    assert "bull" in flow.draw("mermaid")
    assert re.findall(r"\w+://[^\"]*", flow.draw()) == ["http://www.w3.org/2000/svg"]


def test_an_unknown_format_is_refused_with_the_known_ones():
    with pytest.raises(UsageError, match=r"'png'.*'svg', 'mermaid' or 'dot'"):
        debate().draw("png")


def test_without_the_extra_svg_names_it_and_a_notebook_lists_the_steps(monkeypatch):
    lay_out.cache_clear()
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(UsageError, match=r"\.\[notebook\]"):
        debate().draw()
    html = debate().run("go")._repr_mimebundle_()["text/html"]
    assert all(words in html for words in ("✓ bear", ".[notebook]", "Output"))


def test_nested_workflows_are_clusters_and_conditional_edges_are_labelled():
    graph = pygraphviz.AGraph(string=debate().draw("dot"))
    (cluster,) = graph.subgraphs()
    assert {node.attr["label"].split("\\n")[0] for node in cluster} == {"bull", "bear", "@merge"}
    flow = repaired()
    labels = {edge.label for edge in flow.outline().edges if edge.label}
    assert labels
    assert all(label in flow.draw(format) for label in labels for format in ("svg", "mermaid", "dot"))


def test_a_run_shows_each_status_with_time_and_tokens():
    run = debate().start("go").step().step().step()
    assert statuses(run) == {
        "facts": "done",
        "analysis": "paused",
        "analysis/bull": "done",
        "analysis/bear": "done",
        "analysis/@merge": "pending",
        "writer": "pending",
    }
    tokens = run.workspace["analysis/bull"].usage.tokens
    assert re.search(rf"\d m?s · {tokens} tokens", {path: text for path, _, text in cards(run.draw())}["analysis/bull"])


def test_a_lone_agent_is_one_step():
    assert statuses(Agent("solo", model=replying("Hi.")).run("go")) == {"solo": "done"}


def test_mermaid_finds_no_line_break_formula_or_icon_in_a_text():
    drawn = Agent("a", r"C:\new $$x$$ fa:fa-car").draw("mermaid")
    read = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), drawn)
    assert r"C:\new $$x$$ fa:fa-car" in read.replace("\u200b", "") and not re.search(r"\\n|\$\$|:fa-", read)


def test_a_fork_shows_the_failures_that_it_took_over():
    rivals = Competitive([function("a"), Function(lambda _: 1 / 0, name="b")], merge="vote", name="vote")
    run = Sequential([Map(int, on_failure="skip"), rivals, function("last")]).run(["1", "two"])
    drawn = run.fork(rerun="last").resume().draw("mermaid")
    assert "1 inherited · 1 failed" in drawn and "✗ b<br/>ZeroDivisionError" in drawn


def test_a_step_that_could_not_be_undone_says_so():
    run = failed(Sequential([Function(str, compensate=lambda _: 1 / 0), int]))
    assert "could not be undone" in run.draw("mermaid")


def test_a_replanned_run_is_one_connected_graph():
    assert nx.is_weakly_connected(Sequential([function("first"), repaired()]).run("go").to_networkx())


def test_a_replaced_step_leads_through_the_replan_to_its_successor():
    svg = repaired().run("go").draw()
    old, new = (card for card in cards(svg) if card[0] == "b")
    assert (old[1], new[1]) == ("failed", "done")
    assert "no data" in old[2] and "replaced by replan 1" in old[2] and "from replan 1" in new[2]
    assert {("@plan", "a"), ("@plan", "b"), ("b", "@reflect"), ("@replan", "b"), ("a", "c"), ("b", "c")} <= links(svg)


def test_dropped_steps_stay_in_the_picture_but_not_in_the_graph():
    run = repaired({"steps": [step("d", "works", "a")], "drop": ["b", "c"]}).run("go")
    assert {"b": "failed", "c": "replaced", "d": "done"}.items() <= statuses(run).items()
    graph = run.to_networkx()
    assert not {"b", "c"} & set(graph)
    assert set(graph.predecessors("d")) == {"a", "@replan"}


def test_every_replan_of_a_hopeless_plan_is_drawn():
    run = failed(repaired({"steps": [step("b", "breaks")]}, max_replans=2))
    assert [status for path, status, _ in cards(run.draw()) if path == "b"] == ["failed"] * 3
    assert {("@reflect", "@replan"), ("@reflect#2", "@replan#2"), ("@replan#2", "b")} <= links(run.draw())
    assert "Error" in run._repr_mimebundle_()["text/html"]


def test_a_fork_keeps_the_story_of_its_plan_and_marks_what_it_took_over():
    fork = repaired().run("go").fork({"a": "mine"}).resume()
    assert {"a": "edited", "b": "inherited", "c": "done"}.items() <= statuses(fork).items()
    assert {("@plan", "a"), ("b", "@reflect"), ("@replan", "b"), ("b", "c")} <= links(fork.draw())


def test_a_repaired_step_does_not_show_the_inside_of_the_one_that_it_replaced():
    plan = {"steps": [step("a", "team")]}
    team = Sequential([function("x"), function("y", broken)], name="team")
    flow = PlanExec(
        plan=plan, planner=lambda _: {"steps": [step("a")]}, agents=[team, function("works")], model=replying("Why.")
    )
    assert set(flow.run("go").to_networkx()) == {"@plan", "@reflect", "@replan", "a"}


def test_a_pattern_that_was_turned_down_shows_only_its_last_try():
    said = iter(["no", "no", "stop", "stop!"])
    speak = function("speak", lambda _: next(said))
    flow = Loop(speak, until=lambda text: "stop" in text, max_rounds=3, check=lambda text: "!" in text, retries=1)
    assert list(flow.run("go").to_networkx()) == ["speak"]


def test_a_workflow_inside_a_plan_is_opened_up():
    team = Sequential([function("x"), function("y")], name="team")
    flow = PlanExec(plan={"steps": [step("a", "team"), step("b", "team", "a")]}, agents=[team], model=replying(""))
    assert list(nx.shortest_path(flow.run("go").to_networkx(), "a/x", "b/y")) == ["a/x", "a/y", "b/x", "b/y"]


def test_a_loop_is_a_cycle_and_its_run_a_chain_of_turns():
    flow = Loop(function("add", lambda number: number + 1), until=lambda number: number == 3, max_rounds=5)
    assert not nx.is_directed_acyclic_graph(flow.to_networkx())
    assert list(flow.run(0).to_networkx().edges) == [("add", "add#2"), ("add#2", "add#3")]


def test_failed_waiting_and_undone_steps_are_told_apart():
    contest = Competitive([function("good"), function("bad", broken)], merge="vote")
    assert statuses(contest.run("go")) == {"good": "done", "bad": "failed", "@merge": "done"}
    assert statuses(Sequential([function("ask", approve="before")]).run("go")) == {"ask": "waiting"}
    undone = failed(Sequential([function("book", compensate=lambda entry: None), function("pay", broken)]))
    assert statuses(undone) == {"book": "undone", "pay": "failed"}


def test_networkx_joins_every_last_step_of_one_workflow_to_every_first_of_the_next():
    def pair(name):
        return Pipeline(name=name).add("x", function("x")).add("y", function("y"))

    graph = Sequential([pair("p"), pair("q")]).to_networkx()
    assert set(graph.edges) == set(itertools.product(["p/x", "p/y"], ["q/x", "q/y"]))
    nx.write_graphml(debate().run("go").to_networkx(), io.BytesIO())


@pytest.mark.parametrize(("size", "density"), [(3, 0.5), (12, 0.2), (100, 0), (100, 0.03), (100, 0.6)])
def test_random_pipelines_keep_their_order_and_no_cards_overlap(size, density):
    chance, flow, dag = random.Random(size), Pipeline(), nx.DiGraph()
    for name in (f"步骤 {number}" for number in range(size)):
        needs = [earlier for earlier in dag if chance.random() < density]
        flow.add(name, function("f"), needs=needs)
        dag.add_node(name)
        dag.add_edges_from((need, name) for need in needs)
    assert set(flow.to_networkx().edges) == set(dag.edges)
    svg = flow.draw()
    drawn = {link for link in links(svg) if all(link)}
    assert set(nx.transitive_reduction(dag).edges) <= drawn <= set(dag.edges)
    assert_cards_apart(svg, size)


def test_a_long_chain_winds_to_fit_a_page():
    svg = Sequential([function(f"step {number}") for number in range(100)]).draw()
    assert all(int(ElementTree.fromstring(svg).get(side)) < 1300 for side in ("width", "height"))
    assert_cards_apart(svg, 100)


def assert_cards_apart(svg, count):
    frames = (each.find("{*}rect") for each in ElementTree.fromstring(svg).iterfind(".//*[@data-step]"))
    boxes = [[float(frame.get(name)) for name in ("x", "y", "width", "height")] for frame in frames]
    assert len(boxes) == count
    for (x1, y1, w1, h1), (x2, y2, w2, h2) in itertools.combinations(boxes, 2):
        assert x1 + w1 <= x2 or x2 + w2 <= x1 or y1 + h1 <= y2 or y2 + h2 <= y1


@pytest.mark.parametrize("with_loop", [False, True])
def test_members_stand_in_their_order_and_a_loop_begins_on_the_left(with_loop):
    loop = Loop(Sequential([function("first"), function("last")], name="body"), until=bool, max_rounds=2)
    vote = Competitive([function(name) for name in "abc"], merge="vote", name="vote")
    steps = ElementTree.fromstring(Sequential([vote, *[loop] * with_loop]).draw()).iterfind(".//*[@data-step]")
    frames = {step.get("data-step").rpartition("/")[2]: step.find("{*}rect") for step in steps}
    assert sorted("cba", key=lambda name: float(frames[name].get("y"))) == ["a", "b", "c"]
    assert not with_loop or float(frames["first"].get("x")) < float(frames["last"].get("x"))


def test_a_vote_in_a_loop_has_its_merge_after_its_members():
    vote = Competitive([function(name) for name in "abc"], merge="vote", name="vote")
    steps = ElementTree.fromstring(Loop(vote, until=bool, max_rounds=2).draw()).iterfind(".//*[@data-step]")
    left = {step.get("data-step").rpartition("/")[2]: float(step.find("{*}rect").get("x")) for step in steps}
    assert left["a"] == left["b"] == left["c"] < left["@merge"]


def desk():
    front = Agent("front", model=ScriptedModel([tool_call("transfer_to_billing"), "Paid."]))
    billing = Agent("billing", model=ScriptedModel([tool_call("transfer_to_front")]))
    return Handoff([Agent("repairs", model=replying("Fixed.")), billing, front], start="front", name="desk")


def test_a_handoffs_picture_has_only_its_agents():
    assert "@" not in desk().draw("mermaid") + Sequential([function("greet"), desk()]).start("go").draw("mermaid")
    assert sorted(desk().to_networkx()) == ["billing", "front", "repairs"]


def test_a_handoffs_run_shows_the_way_that_the_request_took():
    run = Sequential([desk(), function("log")]).run("go")
    way = ["desk/front", "desk/billing", "desk/front#2", "log"]
    for each in run, run.fork({"desk/front#2": "Not paid."}).resume():
        assert set(each.to_networkx().edges) == {*itertools.pairwise(way), ("desk/front#2", "desk/repairs")}
    assert statuses(run)["desk/repairs"] == "skipped"


def test_without_its_workflow_a_plans_steps_still_follow_the_plan():
    graph = to_networkx(Outline(name="other", kind=""), repaired().run("go").events)
    assert graph.has_edge("@plan", "a")
    assert [name for name in graph if not graph.in_degree(name)] == ["@plan"]


def test_a_function_with_a_short_name_says_in_full_that_it_waits():
    svg = Sequential([function("f", approve="after")]).run("go").draw()
    assert "needs an answer" in " ".join(each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text"))


def test_a_plans_own_labels_follow_the_language():
    with speaking("zh"):
        mermaid = draw(repaired().outline(), format="mermaid")
    assert set(re.findall(r'\|"(.*)"\|', mermaid)) == {"完成", "失败"}


def test_a_plan_that_is_tried_again_unchanged_keeps_its_steps():
    verdicts, plan = iter([False, True]), {"steps": [{"id": "a", "task": "do a", "agent": "works"}]}
    how = {"plan": plan, "model": FunctionModel(lambda _: "answer"), "check": lambda _: next(verdicts), "retries": 1}
    run = PlanExec(agents=[Function(str, name="works")], **how).run("go")
    assert dict(run.to_networkx().nodes(data="status")) == {"@plan": "done", "a": "done"}
