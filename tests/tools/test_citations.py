import random

import pytest
from markdown_it import MarkdownIt

from troupeflow.state.sources import Source
from troupeflow.tools.citations import cite
from troupeflow.tools.escaping import escaped

A = Source(location="a.pdf", text="See https://quoted.test/~a_ for more.", title="Prices", page=3)
B = Source(location="https://b.test/wiki/云雀_(app)", text="Eight dollars.", title="B")
FLAG = "[⚠ unverified]"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def first_line(text):
    return cite(text, [A, B]).split("\n")[0]


def test_sources_are_numbered_as_first_cited_and_listed():
    unused = Source(location="c.md")
    assert cite(f"One [{B.id}]. Two [{A.id}][{B.id}].", [A, unused, B]) == (
        "One [1]. Two [2][1].\n\n## Sources\n\n"
        "1. B — <https://b.test/wiki/%E4%BA%91%E9%9B%80_(app)>\n2. Prices — a.pdf, page 3\n"
    )


def test_the_list_is_in_the_language_of_the_text():
    assert cite(f"Slack 每月八元【{A.id}】。", [A]).endswith("## 来源\n\n1. Prices — a.pdf，第 3 页\n")
    assert "## Sources" in cite(f"The price of 云雀 is low [{A.id}].", [A])


def test_each_passage_has_its_own_number_and_place():
    price, safety = (Source(location="a.md", title=f"Acme › {name}", text=name) for name in ("Price", "Safety"))
    more = safety.model_copy(update={"text": "Keys are\nkept apart."})
    report = cite(f"Low [{price.id}], and safe [{safety.id}, {more.id}, {price.id}].", [price, safety, more])
    assert report.splitlines() == [
        *("Low [1], and safe [2][3][1].", "", "## Sources", ""),
        "1. Acme › Price — a.md",
        "2. Acme › Safety — a.md, from “Safety”",
        "3. Acme › Safety — a.md, from “Keys are kept apart.”",
    ]


@pytest.mark.parametrize(
    "form",
    [
        *("[{a}, {b}]", "[{a}; {b}]", "[{a} and {b}]", "【{a}、{b}】", "【{a}†source】［{b}］", "[^{a}][^{b}]"),
        *("[Sources: {a}, {b}]", "[来源：{a}，{b}]", "({a}, {b})", "（{a}）[[{b}]]", "`[{a}]``{b}`", "[ {a} ]{b}"),
        *(r"\[{a}\][{b}]", "<sup>[{a}][{b}]</sup>"),
    ],
)
@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_marks_are_read_as_models_write_them(form, case):
    assert first_line(f"It is so {form.format(a=case(A.id), b=case(B.id))}.") == "It is so [1][2]."


def test_a_note_in_a_mark_is_kept():
    assert first_line(f"It is so [{A.id}, p. 3] [{A.id[1:]}].") == "It is so [1] (p. 3) [1]."


@pytest.mark.parametrize("mark", ["[S000000]", "[S1]", "[3]", "[1, 2]", "[1-3]", "[^1]", "【2】", "[Source 1]"])
def test_a_citation_that_no_search_returned_is_flagged(mark):
    report = cite(f"True [{A.id}]. False {mark}.", [A])
    assert report.startswith(f"True [1]. False {FLAG}.")
    assert report.endswith(f"may be invented: `{mark[1:-1]}`\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See https://made.test/up.", f"See https://made.test/up {FLAG}."),
        ("See [this](https://made.test/up).", f"See [this](https://made.test/up) {FLAG}."),
        ("See <https://made.test/up>.", f"See <https://made.test/up> {FLAG}."),
        ("详见https://made.test/up页面", "详见https://made.test/up [⚠ 未核实]页面"),
        (f"See [{A.id}](https://made.test/up).", f"See [1]{FLAG}."),
        (f"See ({B.location}#top).", f"See ({B.location}#top [1])."),
        (f"See {escaped(A.text)}", f"See {escaped(A.text)}"),
    ],
)
def test_a_url_is_flagged_unless_a_search_returned_it(text, expected):
    assert first_line(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Use `a[1]` (S3) in [2024], on [0, 1], [sic] [x] [decade] [SHA512].",
        "```\nb[2] = 'https://c.test'\n```",
        r"Text \[3\]",
        "",
    ],
)
def test_what_is_no_citation_is_left_alone(text):
    assert cite(text, [A, Source(location="b.md", text="SHA512")]) == text


def test_a_models_own_list_is_replaced_unless_it_says_more():
    own = f"So [{A.id}].\n\n**References:**\n- [{A.id}] a.pdf\n"
    assert cite(own, [A]) == cite(f"So [{A.id}].", [A])
    assert "A book" in cite(own + "- A book\n", [A])


@pytest.mark.parametrize(
    "text", ["So [{}](really).", "So <sup>[{}]</sup>(really).", "[{}]: cheap", "So [{}].\n```\ncut off"]
)
def test_marks_and_the_list_survive_rendering(text):
    page = MARKDOWN.render(cite(text.format(A.id), [A]))
    assert "[1]" in page
    assert "<li>Prices" in page


def test_titles_and_paths_stay_text():
    chance = random.Random(0)
    pieces = [*"*_`[]()<>|~#-+!\\&.1a云 \n", "<b>", "&lt;", "](x)", "1. ", "---", "![", "\x1b"]
    for _ in range(500):
        title, location = ("".join(chance.choices(pieces, k=6)) + "z" for _ in range(2))
        source = Source(location=location, title=title)
        item = MARKDOWN.parse(cite(f"So [{source.id}].", [source]))[-4]
        assert {child.type for child in item.children} == {"text"}
        shown = "".join(child.content for child in item.children)
        assert "".join(shown.split()) == "".join(f"{title}—{location}".replace("\x1b", "").split())


@pytest.mark.parametrize(
    "text",
    [
        "Read depths[2] and grid[1][2].",
        "Scores lie in [1, 10].",
        "Clamp it [1, 10].",
        "[1, 10]",
        "The list is [1, 2].",
        "取值范围[1, 3]。",
        "x = [3]",
        "The name is in argv[1].",
    ],
)
def test_an_index_or_an_interval_is_no_citation(text):
    assert cite(text, [A, B]) == text


def test_a_long_manuals_sections_have_a_number_each():
    sections = [Source(location="manual.md", title=f"Manual › {name}", text=name) for name in "abcdefghijkl"]
    report = cite(" ".join(f"So [{each.id}]." for each in sections), sections)
    assert report.startswith(" ".join(f"So [{number}]." for number in range(1, 13)))
    assert report.endswith("12. Manual › l — manual.md\n")


def test_ids_do_not_collide_and_a_short_one_resolves_unless_it_is_ambiguous():
    many = [Source(location=f"{number}.md") for number in range(12_000)]
    assert len({source.id for source in many}) == len(many)
    by_start = {}
    twin = next(each for each in many if by_start.setdefault(each.id[:7], each) is not each)
    twins = [by_start[twin.id[:7]], twin]
    assert cite(f"So [{twin.id}].", twins).endswith(f"1. {twin.location}\n")
    assert cite(f"So [{twin.id[:7]}].", [twin]).endswith(f"1. {twin.location}\n")
    assert cite(f"So [{twin.id[:7]}].", twins).startswith(f"So {FLAG}.")


@pytest.mark.parametrize(
    ("cited", "page"),
    [("#/biz", "#/biz"), ("#/biz/#seats", "#/biz"), ("#!team", "#!team"), ("#/", ""), ("#top", ""), ("#/new", None)],
)
def test_a_fragment_that_names_a_page_is_kept(cited, page):
    pages = [Source(location=f"https://a.test/{each}") for each in ("#/team", "#/biz", "#!team", "")]
    report = cite(f"See https://a.test/{cited} now.", pages)
    assert FLAG in report if page is None else report.endswith(f"1. <https://a.test/{page}>\n")
