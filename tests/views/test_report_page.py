import pytest

from tests.support.browser import chromium, keep_screenshot, open_page
from troupeflow import Sequential, Source
from troupeflow.state.errors import UsageError

ACME = Source(location="acme.pdf", title="Acme › Plans", page=3, text="A seat costs $19 a month.\nThe trial is free.")
MARKUP = Source(location="https://b.test/?a=<b>", title='<i>"Bolt"</i>', text="<script>document.title = 'x'</script>")
TEXT = f"""# Acme and Bolt

**Acme** costs $19 [{ACME.id}]. It has **77 seats** and depths[1] [{ACME.id}].

| Name | Note |
|---|---|
| Bolt | One<br>two <img src=x> ![a](https://b.test/a.png) [b](javascript:alert) [{MARKUP.id}] ⸢0⸣ |
"""


@pytest.fixture
def run():
    return Sequential([lambda task: [ACME, MARKUP], lambda found: TEXT]).run("Compare <Acme> and Bolt")


def test_text_stays_text(run):
    page = run.report(format="html")
    assert not any(markup in page for markup in ("<script", "<img", "<i>", "<b>", "<Acme>", 'href="javascript'))
    assert "<mark>One</mark><br><mark>two" in page
    assert page.count('class="citation"') == 3
    assert "<mark>It has </mark><strong><mark>77 seats</mark></strong><mark> and depths[1] </mark>" in page


@pytest.mark.parametrize(
    "row", ["| Acme | $77 | [{}] |", "| Acme | Dear | $77 [{}]", "Acme | a || $77 <sup>[{}]</sup>"]
)
def test_a_row_with_an_extra_cell_keeps_its_citation_and_its_mark(row):
    text = f"| Name | Price |\n|-|-|\n{row.format(ACME.id)}\n\nIt is good.\n\n```\n|-|\n| a | b |\n```"
    page = Sequential([lambda task: [ACME], lambda found: text]).run("Price").report(format="html")
    table, after = page.split("<table>")[1].split("</table>")
    assert (table.count("<td>"), table.count('class="citation"'), table.count("in no passage: $77")) == (2, 1, 1)
    assert "sup" not in table
    assert "<p>It is good.</p>" in after
    assert "| a | b |" in after


def test_an_unknown_format_is_refused(run):
    with pytest.raises(UsageError, match='"markdown" or "html"'):
        run.report(format="pdf")


@pytest.mark.slow
def test_a_number_opens_its_passage(run, tmp_path):
    (path := tmp_path / "report.html").write_text(run.report(format="html"), "utf-8")
    with chromium() as browser, open_page(browser) as page:
        page.goto(path.as_uri())
        first, second = page.get_by_text("The trial is free."), page.get_by_text("document.title")
        assert not first.is_visible()
        page.locator("article").get_by_role("link", name="[1]").first.click()
        assert (first.is_visible(), second.is_visible()) == (True, False)
        keep_screenshot(page, "report")
        page.get_by_role("link", name="Close").click()
        assert not first.is_visible()
        assert page.title() == "Compare <Acme> and Bolt"
