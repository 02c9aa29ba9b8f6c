"""What a document strikes out is not read as if it stood, and what it hides is labelled."""

import io

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from pptx import Presentation

from tests.support import office_files
from tests.tools.test_office import read
from troupeflow import search_folder
from troupeflow.tools.citations.checking import check

STYLES = """
    <w:style w:type="character" w:styleId="Old"><w:rPr><w:strike/></w:rPr></w:style>
    <w:style w:type="character" w:styleId="Older"><w:basedOn w:val="Old"/></w:style>
    <w:style w:type="paragraph" w:styleId="Aside"><w:rPr><w:vanish/></w:rPr></w:style>
"""


def run(words, looks=""):
    return f"<w:r><w:rPr>{looks}</w:rPr><w:t>{words}</w:t></w:r>"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>Now <span style='text-decoration:line-through'>199</span> 159", "Now (struck out) 159"),
        ("<p>Logs, <del>SSO <b>and</b> audit</del> not included", "Logs, (struck out) not included"),
        ("<p>Now $<s>199</s>159, or 1.<s>2</s>5 a day", "Now $159, or 1.5 a day"),
        ("<del><p>Was $5.<p>Then $6.</del><p>Now $4.", "(struck out)\n(struck out)\nNow $4."),
        ("<style>.c1{text-decoration:line-through}</style><p><i class=c1>$5</i> <i class=c2>$4", "(struck out) $4"),
        ("<ul><li class=line-through>$5<li>$4</ul>", "- (struck out)\n- $4"),
        ("<h2>Pro</h2><p>$9<h2><s>Team</s></h2><p>$5", "# Pro\n$9\n# (struck out)\n$5"),
        ("<table><tr><th>A<th>B<tr><td><s>5<td>4</table>", "A: (struck out); B: 4"),
        ("<p>Price $4 <span hidden>cost <b>$2</b></span>", "Price $4 (hidden: cost $2)"),
        ("<div style='display: none'><p>Cost $2.</div><p>Price $4.", "# (hidden)\nCost $2.\nPrice $4."),
        ("<table hidden><tr><th>A<th>B<tr><td>5<td>4</table>", "# (hidden)\nA: 5; B: 4"),
        ("<table><tr><th>A<th>B<tr hidden><td>5<tr><td>3<td>4</table>", "A: (hidden: 5)\nA: 3; B: 4"),
        ("<div role=tabpanel hidden>Yearly $40.</div>", "Yearly $40."),
        ('<div hidden id="S:1a"><p>Team $40.</div>', "Team $40."),
    ],
)
def test_html(folder, html, text):
    assert read(folder, "a.html", html) == text


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("At ~~$5~~ <del class='old'>$6</del> $4.", "At (struck out) (struck out) $4."),
        ("It has ~~tapes~~ disks.", "It has ~~tapes~~ disks."),
        ("~~It is old. It is free.~~ It is new.", "(struck out) It is new."),
        ("Takes 1~~5 or 6~~10 days.", "Takes 1~~5 or 6~~10 days."),
        ("Write `~~x + 1~~` there.", "Write ~~x + 1~~ there."),
    ],
)
def test_markdown(folder, markdown, text):
    assert read(folder, "a.md", markdown) == text


@pytest.mark.parametrize(
    ("paragraph", "text"),
    [
        *(
            (run("Pay ") + run("$5", looks) + run(" $4"), "Pay (struck out) $4")
            for looks in ["<w:strike/>", "<w:dstrike/>", '<w:rStyle w:val="Older"/>']
        ),
        (run("Pay $5", '<w:rStyle w:val="Old"/><w:strike w:val="0"/>'), "Pay $5"),
        (run("Pay $4 ") + run("or $2", '<w:highlight w:val="red"/><w:vanish/>'), "Pay $4 (hidden: or $2)"),
        ('<w:pPr><w:pStyle w:val="Aside"/></w:pPr>' + run("Accept $2."), "# (hidden)\nAccept $2."),
    ],
)
def test_word(folder, paragraph, text):
    assert read(folder, "a.docx", office_files.docx(paragraph, styles=STYLES)) == text


def test_excel(folder):
    sheet = (book := Workbook()).active
    sheet.append(["Plan", "Cost", "Margin", "Price"])
    sheet.append(["Team", 2, 3, 5])
    sheet.append(["Pro", None, None, CellRichText(TextBlock(InlineFont(strike=True), "$9"), " $8")])
    sheet["D2"].font = Font(strike=True)
    sheet.column_dimensions.group("B", "C", hidden=True)
    book.save(file := io.BytesIO())
    assert read(folder, "a.xlsx", file.getvalue()).splitlines()[1:] == [
        "Plan: Team; Cost: 2 (hidden); Margin: 3 (hidden); Price: (struck out)",
        "Plan: Pro; Price: (struck out) $8",
    ]


def test_powerpoint(folder):
    deck = Presentation(io.BytesIO(office_files.pptx(("Now ", "Accept $2."))))
    title, body = deck.slides[0].shapes
    title.text_frame.paragraphs[0].add_run().text = "$5"
    title.element.xpath(".//a:r")[-1].get_or_add_rPr().set("strike", "dblStrike")
    body.element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    deck.save(file := io.BytesIO())
    assert read(folder, "a.pptx", file.getvalue()) == "# Now (struck out) › (hidden)\nAccept $2."


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.md", "BERT (hidden: 768, layers: 12)"), ("a.html", "<h1>The (hidden) size</h1><p>It is 768.")],
)
def test_an_authors_own_word_hides_nothing(folder, name, text):
    [source] = search_folder(folder({f"doc/{name}": text})).naming("doc")
    assert not check(f"Its size is 768 [{source.id}].", [source]).marked


def sheet_that_hides(part):
    sheet = (book := Workbook()).active
    for row in (["Plan", "Cost", "Price"], ["Team", "$2", "$3"], ["Pro", "$5", "$4"]):
        sheet.append(row)
    (sheet.row_dimensions[2] if part == "row" else sheet.column_dimensions["B"]).hidden = True
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<p>Price <span hidden>(our cost) $2 or $4</span> $4"),
        ("a.html", "<div style='display: none'><p>Cost $2.</div><p>Price $4."),
        ("a.html", "<table><tr><th>A<th>B<tr hidden><td>$2<tr><td>$3<td>$4</table>"),
        ("a.docx", office_files.docx(run("Pay $4 ") + run("or $2", "<w:vanish/>"))),
        ("a.xlsx", sheet_that_hides("row")),
        ("a.xlsx", sheet_that_hides("column")),
    ],
    ids=["span", "block", "cell", "word", "row", "column"],
)
def test_a_figure_that_only_hidden_text_has_is_marked(folder, name, content):
    sources = search_folder(folder({f"doc/{name}": content})).naming("doc")
    cited = "".join(f"[{source.id}]" for source in sources)
    report = check(f"It costs $2 {cited}. It costs $4 {cited}.", sources)
    assert [[(it.kind, it.about) for it in claim.marks] for claim in report.claims] == [[("only_hidden", "$2")], []]
