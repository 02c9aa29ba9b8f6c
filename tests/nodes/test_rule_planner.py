import random
from functools import partial

import pytest

from troupeflow.nodes.extractive.goal_parts import Part, goal_parts
from troupeflow.nodes.extractive.rule_planner import rule_planner, searched_for
from troupeflow.state.errors import UsageError
from troupeflow.state.plan import Setback


def parts(goal):
    return [searched_for(step.task)[0] for step in rule_planner(goal).steps[:-2]]


@pytest.mark.parametrize(
    ("goal", "things", "aspects"),
    [
        ("分析飞书和钉钉的竞品对比并生成报告", "飞书|钉钉", ""),
        ("请帮我对比一下飞书、钉钉和企业微信的价格和安全性", "飞书|钉钉|企业微信", "价格|安全性"),
        ("飞书和钉钉有什么区别？", "飞书|钉钉", ""),
        ("比较飞书和钉钉在价格和安全方面的做法", "飞书|钉钉", "价格|安全"),
        ("对比飞书和钉钉的在线文档和价格方面", "飞书|钉钉", "在线文档|价格"),
        ("对比格力和美的在价格方面的差别", "格力|美的", "价格"),
        ("比较飞书和钉钉在Windows上的价格", "飞书|钉钉", "Windows|价格"),
        ("飞书与钉钉在价格、功能方面的差异", "飞书|钉钉", "价格|功能"),
        ("从价格、安全等方面比较飞书和钉钉", "飞书|钉钉", "价格|安全"),
        ("飞书和钉钉哪个更便宜？", "飞书|钉钉", "便宜"),
        ("Slack vs钉钉", "Slack|钉钉", ""),
        ("对飞书和钉钉进行竞品分析，重点关注价格，并生成报告", "飞书|钉钉", "价格"),
        ("帮我对比下飞书和钉钉这两个软件，主要看价格和安全", "飞书|钉钉", "价格|安全"),
        ("Redis和Memcached性能对比", "Redis|Memcached", "性能"),
        ("飞书与钉钉价格和安全性详细对比", "飞书|钉钉", "价格|安全性"),
        ("Vue和React主要区别", "Vue|React", ""),
        ("Spotify和QQ音乐对比", "Spotify|QQ音乐", ""),
        ("对比飞书和钉钉价格", "飞书|钉钉", "价格"),
        ("单体架构和微服务架构对比", "单体架构|微服务架构", ""),
        ("对比营业收入和营业成本", "营业收入|营业成本", ""),
        ("对比出厂价和零售价格", "出厂价|零售价格", ""),
        ("对比下厨房和豆果", "下厨房|豆果", ""),
        ("我想对比飞书和钉钉（价格、安全）", "飞书|钉钉", "价格|安全"),
        ("请从价格、安全等方面对飞书和钉钉进行对比", "飞书|钉钉", "价格|安全"),
        ("对比飞书和钉钉，从价格、安全两个方面", "飞书|钉钉", "价格|安全"),
        ("对比飞书和钉钉是否支持直播", "飞书|钉钉", "直播"),
        ("对比飞书和钉钉对Linux的支持", "飞书|钉钉", "Linux"),
        ("I want to compare Acme and Zeta based on price, speed, etc.", "Acme|Zeta", "price|speed"),
        ("Compare Acme and Zeta with respect to price", "Acme|Zeta", "price"),
        ("Compare Acme and Zeta (price, speed)", "Acme|Zeta", "price|speed"),
        ("Compare retries in Acme and Zeta", "Acme|Zeta", "retries"),
        ("Compare acme and zeta in Windows and Linux", "acme|zeta", "Windows|Linux"),
        ("Compare Acme and Zeta - price, speed", "Acme|Zeta", "price|speed"),
        ("Compare Acme - Community and Zeta on price", "Acme - Community|Zeta", "price"),
        ("Compare the price and support on Windows of Acme and Zeta", "Acme|Zeta", "price|support on Windows"),
        ("对比飞书和钉钉：价格、是否支持直播", "飞书|钉钉", "价格|是否支持直播"),
        ("Compare how Acme and Zeta handle retries", "Acme|Zeta", "retries"),
        ("Compare Acme and Zeta on speed of backup and restore", "Acme|Zeta", "speed of backup|restore"),
        ("写一份飞书和钉钉的对比报告", "飞书|钉钉", ""),
        ("对比飞书和钉钉的价格差异", "飞书|钉钉", "价格"),
        ("分析飞书和钉钉的优缺点", "飞书|钉钉", "优势|不足"),
        ("比较捷克共和国和波兰", "捷克共和国|波兰", ""),
        ("飞书 vs 钉钉：价格和功能", "飞书|钉钉", "价格|功能"),
        ("飞书和钉钉各有什么缺点？", "飞书|钉钉", "缺点"),
        ("飞书和钉钉的数据分别存放在哪里？", "飞书|钉钉", "数据存放"),
        ("What are the weaknesses of Acme and Zeta?", "Acme|Zeta", "weaknesses"),
        ("对比飞书和钉钉，哪个更好？", "飞书|钉钉", ""),
        ("对比飞书和钉钉的价格，用表格输出，谢谢", "飞书|钉钉", "价格"),
        ("对比飞书，钉钉和企业微信", "飞书|钉钉|企业微信", ""),
        ("Compare Acme and Zeta, thanks!", "Acme|Zeta", ""),
        ("Compare Acme and Zeta, and Bolt", "Acme|Zeta|Bolt", ""),
        ("对比飞书和钉钉：价格，中文支持", "飞书|钉钉", "价格|中文支持"),
        ("对比飞书和钉钉，企业微信的价格", "飞书|钉钉|企业微信", "价格"),
        ("Compare npm vs yarn, pnpm, bun", "npm|yarn|pnpm|bun", ""),
        ("介绍一下云雀", "云雀", ""),
        ("Compare Acme and Zeta and write a short report.", "Acme|Zeta", ""),
        ("please compare acme with zeta on pricing and time to market", "acme|zeta", "pricing|time to market"),
        ("Compare the pricing and security of Acme and Zeta", "Acme|Zeta", "pricing|security"),
        ("Compare Bank of China and Citi", "Bank of China|Citi", ""),
        ("Compare Acme's and Zeta's pricing and security", "Acme|Zeta", "pricing|security"),
        ("Acme vs. Zeta: pricing, support", "Acme|Zeta", "pricing|support"),
        ("What are the main differences between Acme and Zeta?", "Acme|Zeta", ""),
        ("How does Acme compare to Zeta on price?", "Acme|Zeta", "price"),
        ("Which is cheaper, Acme or Zeta?", "Acme|Zeta", "cheaper"),
        ("Write a competitor analysis of A, B, and C. Focus on pricing.", "A|B|C", "pricing"),
        ("Write a report comparing Acme and Zeta", "Acme|Zeta", ""),
        ("Analyze Acme Pro and Zeta", "Acme Pro|Zeta", ""),
    ],
)
def test_a_comparison_is_split_into_its_things(goal, things, aspects):
    named = aspects.split("|") if aspects else []
    assert parts(goal) == [Part(text=thing, compared=True, aspects=named) for thing in things.split("|")]


@pytest.mark.parametrize("goal", ["对比Acme和Zeta，给出建议", "Compare Acme and Zeta, then pick one"])
def test_a_clause_after_the_things_is_not_one_of_them(goal):
    assert [part.text for part in parts(goal) if part.compared] == ["Acme", "Zeta"]


@pytest.mark.parametrize(
    ("goal", "questions"),
    [
        ("who made it? when did Dr. Lee join? Write a report.", ["who made it?", "when did Dr. Lee join?"]),
        ("1. Who is Ada\n2. Who is Bo", ["Who is Ada", "Who is Bo"]),
        ("What does Acme cost, and who owns Zeta?", ["What does Acme cost", "who owns Zeta?"]),
        ("云雀多少钱，潮信什么时候上线？谁在用云雀?", ["云雀多少钱", "潮信什么时候上线？", "谁在用云雀?"]),
        ("When and where was Acme founded?", None),
        ("How do fees at state schools compare to those at others?", None),
        ("在南非，除了私立学校，还有哪些学校？", None),
        ("???", None),
    ],
)
def test_other_goals_are_split_into_their_questions(goal, questions):
    assert parts(goal) == [Part(text=question) for question in questions or [goal]]


def test_the_plan_is_searches_then_analysis_then_report():
    plan = partial(rule_planner, search="scout", report="writer")("对比云雀和潮信的价格")
    assert [(step.id, step.needs, step.agent) for step in plan.steps] == [
        ("search1", [], "scout"),
        ("search2", [], "scout"),
        ("analysis", ["search1", "search2"], None),
        ("report", ["analysis"], "writer"),
    ]
    assert plan.steps[0].task == "搜索“云雀”：价格"


def test_a_failed_search_is_widened_and_then_given_up():
    goal = "Compare Acme and Zeta"
    plan = rule_planner(goal)
    setback = Setback(goal=goal, plan=plan, failed={"search2": "no hits"}, finished={})
    [wider] = rule_planner(setback).steps
    assert (wider.id, searched_for(wider.task)) == ("search2", (Part(text="Zeta", compared=True), True))
    plan.steps[1] = wider
    repair = rule_planner(setback.model_copy(update={"plan": plan}))
    [analysis] = repair["steps"]
    assert (repair["drop"], analysis["needs"]) == (["search2"], ["search1"])
    assert "Nothing was found for: Zeta (no hits)" in analysis["task"]


@pytest.mark.parametrize("goal", ["word " * 500, " ".join(f"Who is {n}?" for n in range(13))])
def test_a_goal_past_the_limits_is_refused(goal):
    with pytest.raises(UsageError, match="let a model plan"):
        rule_planner(goal)


def test_every_goal_has_parts_that_its_tasks_give_back():
    chance = random.Random(0)
    pieces = [
        "Compare ",
        "Acme",
        " and ",
        " vs ",
        "对比",
        "云雀",
        "和",
        "的",
        "?",
        "，",
        ": ",
        "\n",
        "“",
        "”",
        " on ",
        "'s",
    ]
    for _ in range(1000):
        goal = "".join(chance.choices(pieces, k=chance.randrange(1, 9))) + "x"
        assert parts(goal) == goal_parts(goal), goal
