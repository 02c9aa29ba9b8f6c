import os
import random
import sys
from datetime import datetime

import pytest

from tests.support import office_files
from troupeflow.tools.documents.readers import READERS
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.search import index
from troupeflow.tools.search.folder import search_folder

TEXT = "# 云雀\n\n专业版每人每月 45 元，学校半价。\n\n| 版本 | 人数 |\n|---|---|\n| 免费版 | 20 |\n"
ROWS = [["Plan", "Price"], ["Team", "8"], ["Enterprise", "15"]]


def hits(root, query):
    return [(source.title, source.page, source.text) for source in search_folder(root).search(query)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize(("name", "newline"), [("a.md", "\n"), ("A.MD", "\r\n")])
def test_files_as_people_save_them_give_the_same_hits(folder, encoding, name, newline):
    root = folder({name: TEXT.replace("\n", newline).encode(encoding)})
    assert hits(root, "专业版") == [("云雀", None, "专业版每人每月 45 元，学校半价。\n版本: 免费版; 人数: 20")]


def test_a_pdf_is_cited_by_page_also_with_tables_and_blank_pages(folder):
    wrapped = ["The warranty of every model that is sold in Europe lasts for", "three years."]
    root = folder({"a.PDF": office_files.pdf([ROWS[0], ROWS[2]], [], wrapped)})
    assert hits(root, "warranty") == [("", 3, " ".join(wrapped))]
    assert hits(root, "enterprise") == [("", 1, "Plan Price\nEnterprise 15")]


def test_slides_are_cited_by_number(folder):
    root = folder({"a.pptx": office_files.pptx(("Welcome", ""), ("定价", "每月 45 元"))})
    assert hits(root, "定价") == [("定价", 2, "每月 45 元")]
    assert hits(root, "welcome") == [("Welcome", 1, "Welcome")]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.docx", lambda: office_files.docx("Prices", ROWS)),
        ("a.xlsx", lambda: office_files.xlsx("Sheet", [["Prices"], [], *ROWS])),
        ("a.csv", lambda: "Prices\n\nPlan,Price\nTeam,8\nEnterprise,15\n".encode("utf-16")),
        ("a.csv", lambda: 'Prices;\r\n"Plan"; Price\r\n;\r\nTeam;8\r\nEnterprise;15'),
        ("a.tsv", lambda: "Prices\nPlan\tPrice\nTeam\t8\nEnterprise\t15\n"),
        (
            "a.htm",
            lambda: (
                "<script>team()</script><p>Prices<table><tr><th>Plan</th><th>Price</th></tr>"
                "<tr><td>Team</td><td>8</td></tr><tr><td>Enterprise</td><td>15</td></tr></table>"
            ),
        ),
    ],
)
def test_a_row_keeps_its_columns_names(folder, name, make):
    [(_, _, text)] = hits(folder({name: make()}), "team")
    assert text == "Prices\nPlan: Team; Price: 8\nPlan: Enterprise; Price: 15"


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        *((text, "General", text) for text in ["NA", "None", "NaN", "00123", "60*40*90", "a|b"]),
        (123, "00000", "00123"),
        (8, "0", "8"),
        (0.155, "0.0%", "15.5%"),
        (5, '0" (of 100%)"', "5"),
        (1 / 3, "0.0%", "33.3%"),
        (-1200, '"$"#,##0', "-$1200"),
        (8, "[$¥-804]0.00", "¥8"),
        (8, "[$-804]0", "8"),
        (1_234_000, "#,##0,_)", "1234"),
        (2_500_000, '0.0,,"M"', "2500000"),
        (8, "[RED][$R$-416]0", "R$8"),
        (0.00015, "$0.00", "$0.00015"),
        (0.1 + 0.2, "General", "0.3"),
        (6222021234567890, "0", "6222021234567890"),
        (datetime(2026, 3, 1), "yyyy-mm-dd", "2026-03-01"),
    ],
)
def test_a_cell_keeps_its_value(folder, value, form, shown):
    sheet = office_files.xlsx("Plans", [["Plan", "Code"], ["Team", value], ["Gold", None]], B2=form)
    assert hits(folder({"a.xlsx": sheet}), "team") == [("Plans", None, f"Plan: Team; Code: {shown}\nPlan: Gold")]


@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [
        ("a.html", "<p>Size 10<sup>6</sup></p>", "Size 10^6"),
        ("a.md", "Size 60*40*90 厘米", "Size 60*40*90 厘米"),
        ("a.md", "Size 2m*3m, or 4*5", "Size 2m*3m, or 4*5"),
        ("a.md", "Size 2**10 to 2**20", "Size 2**10 to 2**20"),
        ("a.md", "Size 15<sup>th</sup> of 365<sup>®</sup>, 2<sup>n</sup>", "Size 15th of 365®, 2^n"),
        ("a.md", "Size of iPhone**15**，支持**Python**3.10", "Size of iPhone15，支持Python3.10"),
        ("a.md", "Size **10** or *20*，共**30**个", "Size 10 or 20，共30个"),
    ],
)
def test_two_numbers_are_not_joined_into_one(folder, name, text, meant):
    assert hits(folder({name: text}), "size") == [("", None, meant)]


def test_a_document_of_another_kind_is_named_and_a_name_like_a_package_folders_is_read(folder, caplog):
    root = folder(dict.fromkeys(["a.rtf", "README", "b.png", ".a\nb.md", "site-packages-prices.md"], "Kelp is red."))
    assert [source.location for source in search_folder(root).search("kelp")] == ["site-packages-prices.md"]
    assert sorted(record.args[0] for record in caplog.records) == ["README", "a.rtf"]


def test_notes_above_the_header_are_not_taken_for_it(folder):
    root = folder({"a.csv": "Exported,today\0\nPlan,Price,Seats,Days\nTeam,8,,30\n"})
    assert hits(root, "team")[0][2] == "Exported; today\nPlan: Team; Price: 8; Days: 30"


def test_html_in_gbk_is_read(folder):
    root = folder({"a.html": '<meta charset="gbk"><h1>云雀</h1><p>专业版每人每月 45 元。</p>'.encode("gbk")})
    assert hits(root, "专业版") == [("云雀", None, "专业版每人每月 45 元。")]


@pytest.mark.parametrize(
    ("part", "kept"),
    [
        ('<nav><a href="/">Home</a> <a href="tapes.html">Old tapes</a></nav>', ""),
        ('<nav><a role="tab" href="#old">Old tapes</a></nav>', "Old tapes\n"),
        ('<div role="navigation"><p><a href="tapes.html">Old tapes</a></p></div>', ""),
        ('<div class="toc"><dl><dt><a href="tapes.html">1. Old tapes</a></dt></dl></div>', ""),
        ('<div class="toctree-wrapper compound"><ul><li><a href="tapes.html">Old tapes</a></ul></div>', ""),
        ('<table summary="Navigation footer"><tr><td>2. Old tapes</td><td><img alt="Next"></td></tr></table>', ""),
        ('<div class="navfooter"><p>We sell tapes.</p></div>', "We sell tapes.\n"),
        ('<nav><a href="/">Home</nav><ul><li>Old tapes</li></ul>', "- Old tapes\n"),
        ('<nav><a href="/">Home</a><p>It reads:<ul><li><a href="a.html">tapes</a></ul>', "It reads:\n- tapes\n"),
        ('<div class="toc"><p><a name="old">Old tapes</p></div>', "Old tapes\n"),
        ('<p><a href="tapes.html">Old tapes</a></p>', "Old tapes\n"),
        (
            '<nav><p>Support for <a href="tapes.html">tapes</a> ends in May.</p></nav>',
            "Support for tapes ends in May.\n",
        ),
    ],
)
def test_the_links_of_a_menu_are_no_part_of_a_page(folder, part, kept):
    root = folder({"a.html": f"<h1>Acme</h1>{part}<p>Acme writes tapes.</p>"})
    assert hits(root, "tapes") == [("Acme", None, f"{kept}Acme writes tapes.")]


@pytest.mark.parametrize("main", ["<main>{}</main>", '<div class="body" role="main">{}</div>'])
@pytest.mark.parametrize(
    "around",
    [
        "{}<footer><p>Built with Zeta.</p></footer>",
        '{}<div role="contentinfo">© The Acme authors.</div>',
        '{}<div id="docs-copyright">© The Acme authors.</div>',
        '{}<div role="navigation"><h3>Next topic</h3><p>Disks are next.</p></div>',
        '<div role="dialog"><h4>Search</h4><p>Enter your terms.</p><table><tr><td>s<td>Search</table></div>{}',
        '<div class="with-nav">{}</div>',
    ],
)
def test_the_site_around_a_pages_main_part_is_left_out(folder, around, main):
    content = "<h1>Acme</h1><p>Acme writes tapes.</p><footer>Tapes cost extra.</footer>"
    root = folder({"a.html": around.format(main.format(content))})
    assert hits(root, "Acme tapes search disks Zeta") == [("Acme", None, "Acme writes tapes.\nTapes cost extra.")]


@pytest.mark.parametrize(
    "page",
    [
        "<header><h1>Acme</h1><p>It writes tapes.</p></header><main><p>It is quick.</p></main>",
        "<h1>Acme</h1><main><p>It writes tapes.</p></main><aside>It is quick.</aside>",
        "<h1>Acme</h1><p>It writes tapes.</p><footer>It is quick.</footer>",
    ],
)
def test_other_text_outside_a_main_part_is_kept(folder, page):
    assert hits(folder({"a.html": page}), "tapes") == [("Acme", None, "It writes tapes.\nIt is quick.")]


@pytest.mark.parametrize(
    "page",
    [
        "<main><p>It is quick.</p></main><footer><p>Prices of tapes exclude VAT.</p></footer>",
        "<main><p>It is quick.</p></main><footer><p>* With tapes of 12 TB.</p></footer>",
        "<main><p>It is quick.</p></main><footer><p>The driver for tapes is under the MIT License.</p></footer>",
        "<main><p>它很快。</p></main><footer><p>tapes 的价格不含税。</p></footer>",
        '<main><p>It is quick.</p></main><div role="dialog"><h2>Pro tapes</h2><p>$8 a month</p></div>',
        '<div class="has-footer"><p>It writes tapes.</p><main><p>It is quick.</p></main></div>',
        '<div class="wy-nav-content"><div><div role="main"><p>It is quick.</p></div></div><p>On tapes.</p></div>',
        '<script>show("<main>")</script><div class="with-nav"><p>It writes tapes.</p></div>',
        "<main><p>It is quick.</p></main><nav><a href='b.html'>Next</a><p>It writes tapes.</p>",
        f'<main><p>It is quick.</p></main><section id="search"><p>{"It finds all your tapes. " * 8}</p></section>',
        '<h1><a class="headerlink" href="#t">All tapes</a></h1><p>It is quick.</p>',
    ],
)
def test_what_only_looks_like_a_sites_furniture_is_kept(folder, page):
    assert hits(folder({"a.html": page}), "tapes")


def test_a_signature_is_code_and_has_no_buttons(folder):
    buttons = '<a href="s.html"><span class="viewcode-link">[source]</span></a><a class="headerlink" href="#w">¶</a>'
    page = f'<h1>API</h1><dl><dt class="sig">write_tape(size=4){buttons}</dt><dd><p>Writes a tape.</p></dd></dl>'
    expected = ("API › write_tape", None, "```\nwrite_tape(size=4)\n```\nWrites a tape.")
    assert hits(folder({"a.html": page}), "tape") == [expected]


@pytest.mark.parametrize("name", ["a.html", "a.md", "a.txt"])
def test_a_line_that_ends_in_e_g_goes_on(folder, name):
    text = "Name the extras that you need in your requirements (e.g.\nacme-tapes)."
    assert hits(folder({name: text}), "extras")[0][2] == text.replace("\n", " ")


def test_wrapped_chinese_is_joined_and_lists_are_not(folder):
    root = folder({"a.txt": "云雀是一款以在线文档为中心的团队沟通工具，支持私有\n化部署。\n价格：45 元\n人数：20"})
    assert (
        hits(root, "私有化")[0][2]
        == "云雀是一款以在线文档为中心的团队沟通工具，支持私有化部署。\n价格：45 元\n人数：20"
    )


def test_what_only_looks_like_a_tag_is_kept(folder):
    root = folder({"a.md": "Returns a List<String> of <b>names</b>, at $4."})
    assert hits(root, "names")[0][2] == "Returns a List<String> of names, at $4."


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("bad.pdf", b"kelp", "PDF"),
        ("scan.pdf", office_files.pdf([]), "OCR"),
        ("bad.docx", b"kelp", "zip"),
        ("old.doc", b"kelp", "save it as .docx"),
        ("noise.txt", random.Random(0).randbytes(2000), "not text"),
        ("big.txt", b"kelp " * 1000, "split it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_once_and_the_rest_searched(folder, caplog, monkeypatch, name, content, reason):
    monkeypatch.setattr(index, "MAX_FILE_BYTES", 4000)
    tool = search_folder(folder({name: content, "good.md": "kelp", "empty.md": ""}))
    for _ in range(2):
        assert [source.location for source in tool.search("kelp")] == ["good.md"]
    [warning] = caplog.messages
    assert name in warning
    assert reason in warning


def test_a_file_is_read_once_its_extra_is_installed(folder, caplog, monkeypatch):
    root = folder({"a.docx": office_files.docx("kelp")})
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "mammoth", None)
        assert hits(root, "kelp") == []
    assert 'pip install ".[documents]"' in caplog.text
    assert hits(root, "kelp") == [("", None, "kelp")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_in_another_encoding_is_searched(folder):
    [source] = search_folder(folder({os.fsdecode("云雀.txt".encode("gbk")): "kelp"})).search("kelp")
    assert source.model_dump_json()


def test_cutting_loses_nothing_and_bounds_every_passage(folder):
    chance = random.Random(2)
    pieces = ["kelp ", "Kelp. ", "海胆", "。", "\n", "\n\n", "x" * 900, "很" * 700, "word " * 500]
    for turn in range(15):
        text = "".join(chance.choices(pieces, k=30))
        found = list(index.passages("a.txt", READERS[".txt"](text.encode())))
        assert "".join("".join(source.text for source in found).split()) == "".join(text.split()), turn
        assert max(len(source.text) for source in found) <= 1800


def test_sentences_end_where_a_reader_would_end_them():
    expected = ["Dr. J. Smith paid $3.50 in the U.S. market.", '"Why?"', "他说：“好。”", "第 3.2 版！", "Last"]
    assert list(sentences(" ".join(expected))) == expected
