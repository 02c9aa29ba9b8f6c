"""What `read_page` keeps of a page, and under which heading."""

import json

import pytest

from tests.support.search_server import Page, SearchServer
from troupeflow import read_page

PROSE = [
    "Acme is a hosted service that keeps your team's documents in one place, with search, sharing and history.",
    "All plans come with email support and daily backups. You can change or cancel your plan at any time.",
    "It has been on the market for several years, and is used by many small firms in most parts of the world.",
]
ARTICLE = "<h1>Acme</h1>" + "".join(f"<p>{each}</p>" for each in PROSE)
LINKS = "<ul><li><a href=/a>MENU one</a><li><a href=/b>MENU two</a></ul>"
FURNITURE = f"""<nav>{LINKS}</nav><div>{LINKS}</div><div class=sidebar><h2>MENU</h2>{LINKS}</div>
<div id=cookie-banner><h2>MENU</h2>We use cookies. <button>Accept</button></div><div style='display: none'>MENU</div>
<div id=comments><p>MENU, I paid $3.</p></div><footer>MENU</footer>"""


@pytest.fixture(scope="module")
def read():
    with SearchServer() as server:

        def lines(body):
            server.pages["/"] = Page(f"<html><head><title>Acme</title></head><body>{body}</body></html>")
            found = read_page.with_options(allow_private=True).read(server.url + "/")
            every = [(it.title.removeprefix("Acme").lstrip(" ›"), line) for it in found for line in it.text.split("\n")]
            assert " ".join(line for _, line in every if line.startswith(tuple(PROSE))) == " ".join(PROSE)
            others = [(title, line) for title, line in every if not line.startswith(tuple(PROSE))]
            return [f"{title} > {line}" if title else line for title, line in others]

        yield lines


def table(*rows):
    cells = ("".join(it if it.startswith("<t") else f"<td>{it}" for it in row.split("|")) for row in rows)
    return "<table>" + "".join(f"<tr>{row}" for row in cells) + "</table>"


PARTS = {
    "anchor beside a heading": (
        "<div class=markdown-heading><h2>Tide</h2><a href='#tide'><svg></svg></a></div><p>It costs $5.</p>",
        ["Tide > It costs $5."],
    ),
    "linked heading": ("<div><h2><a href=/tide>Tide</a></h2></div><p>It is free.</p>", ["Tide > It is free."]),
    "card": (
        "<div class='plan popular'><h3>Team</h3><p>Ask us for a quote.</p><button>Buy</button></div>",
        ["Team > Ask us for a quote.", "Team > Buy"],
    ),
    "card in a link": ("<div><a href=/buy><h3>Team</h3><p>$20 a month</p></a></div>", ["Team > $20 a month"]),
    "section on cookies": ("<section id=cookies><h2>Cookies</h2><p>30 days.</p></section>", ["Cookies > 30 days."]),
    "aside": (
        "<h2>Lark</h2><aside><h2>Tide</h2><p>It is a rival of ours, too.</p></aside><p>It costs $8.</p>",
        ["Lark > Tide", "Lark > It is a rival of ours, too.", "Lark > It costs $8."],
    ),
    "aside before a list": (
        "<h2>Lark</h2><aside><h2>Tide</h2><p>It is a rival of ours, too.</p></aside><ul><li>2 GB</ul>",
        ["Lark > Tide", "Lark > It is a rival of ours, too.", "Lark > - 2 GB"],
    ),
    "hidden price": ("<p>It is <b>$29</b><b class='yearly hidden'>$290</b> a month.</p>", ["It is $29 a month."]),
    "copies": (
        "<p><i class='hidden md:inline'>50</i><i class=md:hidden>50</i> GB, <i aria-hidden=true>9</i>9 seats.</p>",
        ["50 GB, 9 seats."],
    ),
    "wide screens": ("<p class='hidden tablet:block'>It costs $49.</p>", ["It costs $49."]),
    "folded": ("<h3><button>SSO?</button></h3><div class=hidden><p>No.</p></div>", ["SSO? > No."]),
    "formula": ("<p>It is <math><mn>1</mn><mn>2</mn><annotation>1/2</annotation></math>.</p>", ["It is 1/2."]),
    "shared panel": (
        "<div role=tablist><button role=tab aria-controls=a>Monthly</button>"
        "<button role=tab aria-controls=a aria-selected=true>Yearly</button></div><div id=a>$290</div>",
        ["Yearly:", "$290"],
    ),
    "template left over": ("<p {{attrs}}=a>It costs $5.</p>", ["It costs $5."]),
    "comment": ("<ol class=comment-list><li><p>I paid less.</p></ol>", []),
    "people": (table("Ann|Chief|London", "Bo|Clerk|Paris"), ["Ann; Chief; London", "Bo; Clerk; Paris"]),
    "two lists": (table("Served|Not served", "Spain|Brazil"), ["Served; Not served", "Spain; Brazil"]),
    "one column": (table("<th>Not served", "Brazil"), ["Not served: Brazil"]),
    "time": ("<p>It ends on <time>June 1</time>.</p>", ["It ends on June 1."]),
    "question": (
        "<h3><button aria-controls=a>Is there SSO?</button></h3><div id=a hidden><p>No.</p></div>",
        ["Is there SSO? > No."],
    ),
    "tabs": (
        "<div role=tablist><button role=tab aria-controls=a>Free</button><button role=tab aria-controls=b>Team</button>"
        "</div><div id=a>10 MB</div><div id=b hidden>500 MB</div>",
        ["Free:", "10 MB", "Team:", "500 MB"],
    ),
    "tabs in order": (
        "<div><div class=tabbed-labels><label>Free</label><label>Team</label></div>"
        "<div><div class=tabbed-block>10 MB</div><div class=tabbed-block>500 MB</div></div></div>",
        ["Free:", "10 MB", "Team:", "500 MB"],
    ),
    "streamed": (
        "<h2>Free</h2><template id='B:0'></template><h2>Team</h2><p>It has 9 seats.</p>"
        "<div hidden id='S:0'><p>It has 2 seats.</p></div>",
        ["Free > It has 2 seats.", "Team > It has 9 seats."],
    ),
    "code": ("<pre><button>Copy</button>a &lt; b <span class=comment># c</span></pre>", ["```", "a < b # c", "```"]),
    "linked names": (table("<th>Name|<th>Seats", "<a href=/a>Acme Cloud</a>|5"), ["Name: Acme Cloud; Seats: 5"]),
    "labels": (table("<th>Founded|2011", "<th>Staff|450"), ["Founded: 2011", "Staff: 450"]),
    "ticks": (
        table("<th>Has|<th>Free|<th>Team", "SSO|<img alt=No>|<svg aria-label=Yes></svg>", "Disk|<td colspan=2>5 GB"),
        ["Has: SSO; Free: No; Team: Yes", "Has: Disk; Free: 5 GB; Team: 5 GB"],
    ),
    "plain header": (table("套餐|价格|人数", "团队版|8元|5"), ["套餐: 团队版; 价格: 8元; 人数: 5"]),
    "no header": (table("Ann|63|16%", "Bo||14%"), ["Ann; 63; 16%", "Bo; —; 14%"]),
    "pairs": (table("Colour|Red", "Weight|2 kg"), ["Colour: Red", "Weight: 2 kg"]),
}


@pytest.mark.parametrize("page", ["<main>{}{}</main>", "<div><article>{}</article>{}</div>"], ids=["in", "beside"])
@pytest.mark.parametrize("part", PARTS)
def test_a_part_is_read_in_its_place_and_furniture_is_not(read, page, part):
    html, lines = PARTS[part]
    assert read(page.format(ARTICLE, html) + FURNITURE) == lines


def test_prices_behind_a_switch_are_read_as_hidden(read):
    prices = "<p>$9 a month</p><div class=hidden><p>$90 a year</p></div>"
    assert read(f"<main>{ARTICLE}{prices}</main>") == ["$9 a month", "(hidden) > $90 a year"]


@pytest.mark.parametrize(
    "page",
    [
        f"<div hidden>{ARTICLE}</div>",
        f"<form><div class=has-sidebar>{ARTICLE}</div></form>",
        f"<main><template id='B:0'></template></main><div hidden id='S:0'>{ARTICLE}</div>",
        f"<div hidden id='S:0'>{ARTICLE}</div>",
        f"<noscript>{ARTICLE}</noscript>",
        table(f"{LINKS}|{ARTICLE}", "<td colspan=2><div class=footer>MENU</div>"),
        f"<script type='application/ld+json'>{json.dumps({'articleBody': ' '.join(PROSE)})}</script>",
    ],
    ids=["hidden", "form", "streamed", "streamed with no place", "noscript", "table", "data"],
)
def test_an_article_is_read_whatever_holds_it(read, page):
    assert read(page) == []
