"""A figure of one plan that a report gives to another is marked."""

import random

import pytest

from troupeflow.state.sources import Source
from troupeflow.tools.citations.checking import check

LAYOUTS = {
    "prose": ["The Team plan costs $8 per user a month, and the Enterprise plan $15."],
    "figures first": ["It is $8 a month for Team and $15 a month for the Enterprise plan."],
    "items": ["- Team: $8 a month\n- Enterprise: $15 a month"],
    "rows": ["Plan: Team; Price: $8; Seats: 5\nPlan: Enterprise; Price: $15; Seats: 50"],
    "columns": ["Feature: Price; Team: $8; Enterprise: $15"],
    "sections": ["Team\tIt costs $8 a month.", "Enterprise\tIt costs $15 a month."],
}


def marks(claim, *texts):
    titled = (text.rpartition("\t") for text in texts)
    sources = [Source(location="acme.md", title=f"Acme › {title or 'Prices'}", text=text) for title, _, text in titled]
    report = check(claim.format("".join(f"[{source.id}]" for source in sources)), sources)
    return [(mark.kind, mark.about) for each in report.claims for mark in each.marks]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "claim",
    [
        "The Enterprise plan costs PRICE a month {}.",
        "It is PRICE per user for the **Enterprise** plan {}.",
        "Team costs $8, and Enterprise PRICE {}.",
        "- **Enterprise:** PRICE {}",
        "The Enterprise plan (PRICE) has single sign-on {}.",
        "| Plan | Price |\n|---|---|\n| Enterprise | PRICE {} |",
        "| | Enterprise |\n|---|---|\n| Price | PRICE {} |",
    ],
)
def test_the_price_of_another_plan_is_marked(layout, claim):
    assert marks(claim.replace("PRICE", "$15"), *LAYOUTS[layout]) == []
    assert marks(claim.replace("PRICE", "$8"), *LAYOUTS[layout]) == [("about_another", "$8")]


def test_so_are_other_amounts_and_chinese_plans():
    passage = "标准版每人每月 30 元，旗舰版每人每月 60 元。免费版保留消息 90 天，标准版保留 365 天。"
    assert marks("旗舰版每人每月 60 元，免费版保留 90 天{}。", passage) == []
    assert marks("Free has 2 TB {}.", "Free has 2 GB, and Plus has 2 TB.") == [("about_another", "2 TB")]
    assert marks("旗舰版每人每月 30 元{}。", passage) == [("about_another", "30 元")]
    assert marks("免费版保留消息 365 天{}。", passage) == [("about_another", "365 天")]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "claim",
    [
        "It starts at $8 and has an Enterprise plan {}.",
        "It starts at $8 with Enterprise options {}.",
        "Plans range from $8 to $15 (Enterprise) {}.",
        "Plans range from $8 to $15 for Enterprise {}.",
        "Enterprise raises the price from $8 to $15 {}.",
        "It is cheaper than Enterprise at $8 {}.",
        "Unlike Enterprise, it costs $8 {}.",
        "Team and Enterprise cost $8 and $15 {}.",
        "Team/Enterprise: $8/$15 {}.",
        "The Pro plan costs $8 {}.",
        "Enterprise users can start at $8 {}.",
        "| Plan | Price |\n|---|---|\n| Enterprise | $15, where Team is $8 {} |",
        "| Plan | Price |\n|---|---|\n| Enterprise | $15 (Team: $8) {} |",
        "| Plan | Price |\n|---|---|\n| Enterprise | Nearly double the entry price of $8, at $15 {} |",
    ],
)
def test_a_figure_that_is_not_plainly_given_to_another_plan_is_not_marked(layout, claim):
    assert marks(claim, *LAYOUTS[layout]) == []


def test_a_figure_that_the_passage_gives_to_no_plan_may_be_said_of_any():
    passage = "Team costs $8. Enterprise costs $15. A phone number is $2."
    assert marks("On Enterprise a phone number is $2 {}.", passage) == []


@pytest.mark.parametrize(
    "passages",
    [
        [
            "Pro\t$12 a month\n- Files of 5 GB\n- 90 GB of storage\n- Guests at $3",
            "Business\t$24 a month\nEverything in Pro, plus:\n- 900 GB of storage",
        ],
        [
            "Feature: Price; Pro: $12; Business: $24\nFeature: Storage; Pro: 90 GB; Business: 900 GB\n"
            "Feature: Files; Pro: 5 GB; Business: the same\nFeature: Guests; Pro: $3; Business: the same"
        ],
    ],
)
def test_a_plan_may_have_anothers_figure_unless_it_has_its_own_for_that_matter(passages):
    assert marks("Business takes files of 5 GB, and Business charges $3 for a guest {}.", *passages) == []
    assert marks("Business has 90 GB {}.", *passages) == [("about_another", "90 GB")]
    assert marks("Business costs $12 {}.", *passages) == [("about_another", "$12")]


@pytest.mark.parametrize(
    "claim",
    [
        "Free trial: 14 days {}.",
        "Free for 14 days, then $12 {}.",
        "| | Acme |\n|---|---|\n| Free plan | Yes; otherwise from $12 {} |",
        "Pro removes the 7 days limit {}.",
        "Business doubles the $12 price {}.",
        "Teams that outgrow Pro pay $24 {}.",
        "Business is another $12 {}.",
        "Business use starts at $12 {}.",
        "Business features start at $12 {}.",
    ],
)
def test_a_plans_name_may_stand_beside_a_figure_that_is_not_said_of_it(claim):
    cards = ["Free\t$0\n- 7 days of history", "Pro\t$12\n- A trial of 14 days", "Business\t$24"]
    assert marks(claim, *cards) == []


def test_a_passages_own_sentences_are_never_marked():
    chance = random.Random(11)
    words = "Team Enterprise Pro $8 $15 $30 costs for the plan than , and ; ( 企业版 团队版 30元 60元 ，"
    for _ in range(300):
        said = [" ".join(["It", *chance.choices(words.split(), k=chance.randint(2, 9))]) for _ in range(3)]
        assert marks(said[1] + " {}.", ". ".join(said) + ".") == []
