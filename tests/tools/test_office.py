"""Values in Word, Excel, PowerPoint, PDF and HTML files keep their columns, their units and their form."""

import io
import random

import pytest
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Cm

from tests.support import office_files
from troupeflow import search_folder
from troupeflow.tools.documents.html import html_parts

LONG = "Body. " * 40 + "End."


def read(folder, name, content):
    found = search_folder(folder({f"doc/{name}": content})).naming("doc")
    return "\n".join(f"# {it.title}\n{it.text}" if it.title else it.text for it in found)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<table><tr><th>Team<th>Name<tr><td rowspan=2>Sales<td>Ann<tr><td>a|b</table>",
            "Team: Sales; Name: Ann\nTeam: Sales; Name: a|b",
        ),
        (f"<table><tr><td>Menu<td><table><tr><td>{LONG}</table></td></tr></table><p>End", f"Menu\n{LONG}\nEnd"),
        (
            "<table><tr><th>Plan<th>Limit<th>Price<tr><td>Pro<td><table><tr><td>50<td>users</table><td>$20</table>",
            "Plan: Pro; Limit: 50; users; Price: $20",
        ),
        ("<h2><div><a href='#t'>#</a></div>Team</h2><p>Fifty users.", "# Team\nFifty users."),
        (
            "<table><tr><th>A<th>B<tr><td>1<td><table><tr><td>x</tr></td><table><tr><td>y</table></table>",
            "A: 1; B: x y",
        ),
        ("<title>T</title><h2>Fees<a href='#f'>¶</a></h2><p>&gt;100 is <b>$5</b>.", "# Fees\n>100 is $5."),
        (
            "<ul><li><a href='#a'>Contents</a><li><p>One</p><li>Two</ul><pre>a\n b</pre>",
            "- One\n- Two\n```\na\n b\n```",
        ),
        ("<table><tr><th>Plan<th>SSO<tr><td>Pro<td><img alt=yes></table>", "Plan: Pro; SSO: yes"),
    ],
)
def test_html(folder, html, text):
    assert read(folder, "a.html", html) == text


@pytest.mark.parametrize(
    ("top", "title"),
    [
        ("<title>Dates | Acme</title><h1>Overview</h1>", "Dates › Overview"),
        ("<title>Dates | Acme</title><h1>Dates</h1>", "Dates"),
        ("<h1><a href='#toc'>Dates</a><a href='#it'>¶</a></h1>", "Dates"),
    ],
)
def test_a_page_of_several_chapters_is_named_by_its_title(folder, top, title):
    assert read(folder, "a.html", f"{top}<p>{LONG}<h1>Bugs</h1><p>{LONG}").startswith(f"# {title}\n")


def test_no_mix_of_tags_loses_a_word():
    chance = random.Random(0)
    tags = ["p", "li", "ul", "table", "td", "th", "div", "pre", "h2", "br", "b", "sup", "caption"]
    for _ in range(300):
        html = "".join(f"<{chance.choice(['', '', '/'])}{chance.choice(tags)}> w{n}. " for n in range(15))
        said = " ".join(f"{part.text} " for part in html_parts(html))
        assert all(f"w{n}." in said for n in range(15)), html


def test_word_text_is_not_read_as_markdown(folder):
    made = office_files.docx("&gt;100 needs approval", [["Size", "Price"], ["10|20", "2*3*4"]])
    assert read(folder, "a.docx", made) == ">100 needs approval\nSize: 10|20; Price: 2*3*4"


@pytest.mark.parametrize(
    ("rows", "merged", "text"),
    [
        (
            [["Sales"], ["Area", "2024", None, "2025"], [None, "In", "Out", "In", "Out"], ["East", 1, 2, 3, -4]],
            ["A1:E1", "A2:A3", "B2:C2", "D2:E2"],
            "# S\nSales\nArea: East; 2024 In: 1; 2024 Out: 2; 2025 In: 3; 2025 Out: -4",
        ),
        ([["Team", "Name"], ["A", "Ann"], [None, "Bo"]], ["A2:A3"], "# S\nTeam: A; Name: Ann\nTeam: A; Name: Bo"),
        (
            [["Item", "Sold"], ["A", 10], [], ["Returns"], ["Item", "Back"], ["A", 2], [], ["B", 3]],
            [],
            "# S\nItem: A; Sold: 10\nReturns\nItem: A; Back: 2\nItem: B; Back: 3",
        ),
        (
            [["编制单位：星河", "2025年", "单位：万元"], ["项目", "期末", "期初"], ["现金", 52, 41]],
            [],
            "# S › 单位：万元\n编制单位：星河; 2025年; 单位：万元\n项目: 现金; 期末: 52; 期初: 41",
        ),
        (
            [["Name", "Pay"], ["Al", 1], [], ["Bo", "TBD"], ["Cy", 3]],
            [],
            "# S\nName: Al; Pay: 1\nName: Bo; Pay: TBD\nName: Cy; Pay: 3",
        ),
        (
            [["Name", "Pay"], ["Al", 1], [], ["Bo", 2000], ["Cy", 3]],
            [],
            "# S\nName: Al; Pay: 1\nName: Bo; Pay: 2000\nName: Cy; Pay: 3",
        ),
        (
            [["Rate", "Single", ""], ["€", 1997, 1998], [60, 1, 2]],
            [],
            "# S\nRate €: 60; Single 1997: 1; Single 1998: 2",
        ),
        ([[None, "Q1", "Q1"], ["A", 8, 80], ["B", 2, 20]], [], "# S\nA; Q1: 8; Q1: 80\nB; Q1: 2; Q1: 20"),
        (
            [[None, "In", None, "Out"], ["Area", 2023, 2024, 2024], ["East", 1, 2, 3]],
            ["B1:C1"],
            "# S\nArea: East; In 2023: 1; In 2024: 2; Out 2024: 3",
        ),
        ([["Area", "In", ""], [None, "Q1", "Q2"], ["East", 1, 2]], [], "# S\nArea: East; In Q1: 1; In Q2: 2"),
        (
            [["Item", "Price"], ["A", 1], [], ["Name", "Age"], ["Ann", 31]],
            [],
            "# S\nItem: A; Price: 1\nName: Ann; Age: 31",
        ),
        ([["Plan", "SSO", "Audit"], ["Pro", "✓"], ["Old", "#N/A"]], [], "# S\nPlan: Pro; SSO: ✓; Audit: —\nPlan: Old"),
    ],
)
def test_a_sheets_values_stand_under_their_own_header(folder, rows, merged, text):
    assert read(folder, "a.xlsx", office_files.xlsx("S", rows, merged)) == text


def test_a_slide_is_read_box_by_box(folder):
    deck = Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for at, (text, top) in enumerate([("1200", 2.02), ("350", 2.0)]):
        shapes.add_textbox(Cm(1 + 5 * at), Cm(top), Cm(3), Cm(1)).text_frame.text = text
    box = shapes.add_textbox(Cm(1), Cm(4), Cm(3), Cm(1))
    box.text_frame.text = "目标 120\n万元以上 35\n99"
    box.element.xpath(".//a:r")[-1].get_or_add_rPr().set("strike", "sngStrike")
    table = shapes.add_table(3, 2, Cm(1), Cm(6), Cm(9), Cm(3)).table
    table.cell(1, 0).merge(table.cell(2, 0))
    for place, text in {(0, 0): "Team", (0, 1): "Name", (1, 0): "A", (1, 1): "Ann", (2, 1): "Bo"}.items():
        table.cell(*place).text = text
    data = CategoryChartData(number_format="0%")
    data.categories = ["East"]
    data.add_series("Growth", [0.35])
    shapes.add_chart(XL_CHART_TYPE.PIE, Cm(1), Cm(12), Cm(5), Cm(5), data)
    deck.save(file := io.BytesIO())
    assert read(folder, "a.pptx", file.getvalue()).splitlines() == [
        *["1200", "350", "目标 120", "万元以上 35", "(struck out)"],
        *["Team: A; Name: Ann", "Team: A; Name: Bo", "East; Growth: 35%"],
    ]


def test_a_ruled_table_in_a_pdf_keeps_its_columns(folder):
    rows = [["Area", "Q1", "Q2"], ["East", "120", ""], ["South", "", "98"]]
    assert read(folder, "a.pdf", office_files.pdf(rows, ruled=True)) == "Area: East; Q1: 120\nArea: South; Q2: 98"
    going_on = [["West", "110", "220"], *rows[1:]]
    assert read(folder, "a.pdf", office_files.pdf(going_on, ruled=True)) == "West; 110; 220\nEast; 120; —\nSouth; —; 98"


@pytest.mark.parametrize(
    ("first", "text"),
    [
        (["West", "NA", "NA"], "West; NA; NA\nEast; 10; —\nSouth; —; 90"),
        (["Area", "Free", "Pro"], "Area: East; Free: 10\nArea: South; Pro: 90"),
    ],
)
def test_a_row_with_no_figures_yet_is_no_header(folder, first, text):
    assert read(folder, "a.pdf", office_files.pdf([first, ["East", "10", ""], ["South", "", "90"]], ruled=True)) == text


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ([["Area", "Q1", "Q2"], ["East", "120", ""], ["South", "", "98"]], "Area; Q1; Q2\nEast; 120; —\nSouth; —; 98"),
        ([["", "2024", "2025"], ["Rent", "", "9"], ["Tax", "", "4"]], "—; 2024; 2025\nRent; —; 9\nTax; —; 4"),
        ([["Cash", "1", "2"], "Debts", ["Loan", "", "3"], "It grew."], "Cash; 1; 2\nDebts\nLoan; —; 3\nIt grew."),
        ([["Area", "Q1", "Q2"], ["East", "10", "20"]], "Area Q1 Q2\nEast 10 20"),
        ([["Area", "Q1", "Total     EUR"], ["East", "10", "20"]], "Area Q1 Total EUR\nEast 10 20"),
        ([["Ann", "Draft", "Page"], *[""] * 9, ["East", "10"]], "Ann Draft Page\nEast 10"),
    ],
)
def test_a_table_with_no_lines_in_a_pdf_keeps_its_empty_cells_and_gets_no_others(folder, rows, text):
    assert read(folder, "a.pdf", office_files.pdf(rows)) == text


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            [["Buyer", "Acme", "Seller", "Bolt"], ["Amount", "$900", "Term", "2 years"]],
            "Buyer: Acme; Seller: Bolt\nAmount: $900; Term: 2 years",
        ),
        (
            [["姓 名", "张三", "性别", "男"], ["传真", "", "电话", "123"]],
            "姓 名: 张三; 性别: 男\n传真; 电话: 123",
        ),
        ([["Hull:", "Steel"], ["Mast:", "Oak"]], "Hull: Steel\nMast: Oak"),
        ([["Rent", "$900"], ["Deposit", "$50"]], "Rent: $900\nDeposit: $50"),
        ([["Name", "Age"], ["Ann", "31"]], "Name: Ann; Age: 31"),
        ([["Name", "Needed", "Notes"], ["id", "yes", "Unique"]], "Name: id; Needed: yes; Notes: Unique"),
        (
            [["Name", "Needed", "Type", "Default"], ["id", "yes", "number", "0"], ["title", "no", "text", "x"]],
            "Name: id; Needed: yes; Type: number; Default: 0\nName: title; Needed: no; Type: text; Default: x",
        ),
    ],
)
def test_a_forms_values_stand_beside_their_labels_and_a_tables_under_its_header(folder, rows, text):
    assert read(folder, "a.docx", office_files.docx("", rows)) == text


def html_table(rows):
    return "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in rows)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.docx", lambda rows: office_files.docx("", rows)),
        ("a.xlsx", lambda rows: office_files.xlsx("S", rows)),
        ("a.csv", lambda rows: "\n".join(map(",".join, rows))),
        ("a.html", html_table),
    ],
)
@pytest.mark.parametrize(
    ("table", "last"),
    [
        ("Storage|50 GB/Users|10/Price|$8", "Price: $8"),
        ("Basic|$4|10 GB/Pro|$8|100 GB", "Pro; $8; 100 GB"),
        ("Basic|Free|10 GB/Pro|$8|100 GB", "Pro; $8; 100 GB"),
        ("张三|28|研发/李四|31|销售", "李四; 31; 销售"),
        (f"SHARED|{LONG}/NONE|{LONG}/OFF|No lock", "OFF: No lock"),
        ("Plan|Price (USD)/Pro|8", "Plan: Pro; Price (USD): 8"),
        ("Land|2019|2020/UK|5|6", "Land: UK; 2019: 5; 2020: 6"),
        ("Fund|1 year|3 years/Gold|5%|7%/Bond|1%|2%", "Fund: Bond; 1 year: 1%; 3 years: 2%"),
        ("产品|1月|2月/甲|5|6/乙|8|9", "产品: 乙; 1月: 8; 2月: 9"),
        ("URL|Method|Description/users|GET|Lists them", "URL: users; Method: GET; Description: Lists them"),
    ],
    ids=range(10),
)
def test_a_first_row_of_data_names_no_columns(folder, name, save, table, last):
    assert read(folder, name, save([row.split("|") for row in table.split("/")])).splitlines()[-1] == last


@pytest.mark.parametrize(
    "header", ["10 users,50 users,90 users", "1月,2月,3月", "8,16,32", "1,2,5", "10,50,100", "Total,7,9"]
)
def test_figures_may_name_columns(folder, header):
    assert read(folder, "a.csv", f"Plan,{header}\nPro,4,8,9").startswith(f"Plan: Pro; {header.partition(',')[0]}: 4")


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("<tr><td>%a<td>alias name", "%n; index number"),
        ("<thead><tr><td>Code<td>Means</thead>", "Code: %n; Means: index number"),
        ("<tr style='font-weight:700'><td>Code<td>Means", "Code: %n; Means: index number"),
    ],
)
def test_a_pages_table_of_words_has_a_header_only_if_it_is_marked(folder, first, last):
    assert read(folder, "a.html", f"<table>{first}<tr><td>%n<td>index number</table>").splitlines()[-1] == last


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<style>.xl65{font-weight:700}</style><table><tr class=xl65><td>A<td>B<tr><td>c<td>d", "A: c; B: d"),
        ("<table><tr><td>(in millions)<tr><td>Sales<td>12<tr><td>Costs<td>3", "# (in millions)\n"),
        ("<table><tr><td>Pro<td>For teams.<br>Yearly.<td>$8", "Pro; For teams. Yearly.; $8"),
        ("<table><tr><td>Trial<td>Gratis<td>1 GB<tr><td>Pro<td>$8<td>5 GB<tr><td>Max<td>$9<td>9 GB", "\nMax; $9; 9 GB"),
    ],
)
def test_a_pages_row_keeps_its_names_its_unit_and_its_line(folder, html, text):
    assert text in read(folder, "a.html", html)


def test_a_line_of_a_table_of_contents_is_no_option(folder):
    assert "#" not in read(folder, "a.html", "<dl><dt>db_open — opens it<dt>db_close — closes it</dl>")


def test_a_merged_cell_shifts_no_other_in_a_table_with_no_header(folder):
    html = "<table><tr><td>Plan<td>Small<td>Large<td>Huge<tr><td>Login<td colspan=2>Shared<td>Own</table>"
    assert read(folder, "a.html", html) == "Plan; Small; Large; Huge\nLogin; Shared; Shared; Own"


def test_bold_cells_between_plain_ones_are_a_forms_labels(folder):
    html = "<table><tr><th>Hull<td>Steel<th>Mast<td>Oak<tr><td><b>Sail</b><td>Red<td><b>Crew</b><td>4</table>"
    assert read(folder, "a.html", html) == "Hull: Steel; Mast: Oak\nSail: Red; Crew: 4"


def test_a_box_shows_whether_it_is_ticked(folder):
    box, ticked = "<input type=checkbox>", "<input type=checkbox checked>"
    html = f"<p>{box}</p><p>{ticked}Rent {box}Buy<table><tr><td>{box}{ticked}<td>Why</table>"
    assert read(folder, "a.html", html) == "[x] Rent [ ] Buy\nWhy"
