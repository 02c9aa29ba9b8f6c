"""A PDF is read as its pages look: without its margins and contents, under its headings, and in whole sentences."""

import ctypes
import io

import pypdfium2
import pytest
from pypdfium2 import raw

from tests.support import office_files
from troupeflow.tools.documents.pdf.reader import pdf_blocks
from troupeflow.tools.documents.pdf.spelling import Spelling, spelt, with_ligatures
from troupeflow.tools.documents.readers import read_blocks

LONG = "The warranty of every model that is sold in Europe lasts for"
TOPICS = ["Pumps", "Valves", "Hoses", "Tanks"]


def text(words, y, size=11, x=72, font="Helvetica"):
    return words, x, y, size, font


def pdf(*pages):
    document = pypdfium2.PdfDocument.new()
    for pieces in pages:
        page = document.new_page(612, 792)
        for words, x, y, size, font in pieces:
            piece = raw.FPDFPageObj_NewTextObj(document, font.encode(), size)
            raw.FPDFText_SetText(piece, (ctypes.c_ushort * (len(words) + 1))(*map(ord, words)))
            raw.FPDFPageObj_Transform(piece, 1, 0, 0, 1, x, y)
            raw.FPDFPage_InsertObject(page, piece)
        page.gen_content()
    return saved(document)


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def lines(*texts):
    return [text(words, 700 - 14 * at) for at, words in enumerate(texts)]


def texts(*pages):
    return [block.text for block in pdf_blocks(pdf(*pages))]


@pytest.mark.parametrize(
    ("margin", "kept"),
    [
        (text("{}", 40), []),
        (text("- {} -", 40), []),
        (text("Page {} of 4", 40), []),
        (text("Acme, March 2024 | {}", 760), ["Acme, March 2024"]),
        (text("Store {}", 760), [f"Store {number}" for number in range(1, 5)]),
        (text("Acme price list", 40), ["Acme price list"]),
        (text("Sold here", 40), ["Sold here"]),
        (text("Prices exclude VAT.", 40), ["Prices exclude VAT."] * 4),
        (text("Delivery $15", 40), ["Delivery $15"] * 4),
        (text("In stock: yes", 40), ["In stock: yes"] * 4),
        (text("Installation included", 600), ["Installation included"] * 4),
        (text("{}", 600), [*"1234"]),
        (text("Due {}/2027", 40), [f"Due {number}/2027" for number in range(1, 5)]),
        (text("Support - Tier {}", 760), [f"Support - Tier {number}" for number in range(1, 5)]),
        (text("{} Only in Europe.", 40), [f"{number} Only in Europe." for number in range(1, 5)]),
        (text("(in thousands)", 760), ["(in thousands)"] * 4),
    ],
)
def test_a_page_number_is_left_out_and_a_running_line_is_read_once(margin, kept):
    body = [f"{topic} are sold here." for topic in TOPICS]
    pages = ([*lines(words), (margin[0].format(number), *margin[1:])] for number, words in enumerate(body, 1))
    assert sorted(texts(*pages)) == sorted(body + kept)


def test_a_header_is_read_again_where_it_comes_back():
    regions = ["Europe"] * 2 + ["America"] * 2 + ["Europe"] * 2
    blocks = pdf_blocks(pdf(*([text(region, 760), *lines(f"Part {at}")] for at, region in enumerate(regions))))
    assert [block.page for block in blocks if block.text in regions] == [1, 3, 5]


def test_a_sentence_is_whole_on_the_page_where_it_starts():
    first = [*lines(LONG), text("A footnote.", 100, 8), text("1", 40)]
    blocks = pdf_blocks(pdf(first, [*lines("three years. Parts cost more."), text("2", 40)]))
    expected = [(1, f"{LONG} three years."), (1, "A footnote."), (2, "Parts cost more.")]
    assert [(block.page, block.text) for block in blocks] == expected


@pytest.mark.parametrize(("numbers", "stays"), [([2, 3, 4, 5], False), ([5, 4, 2, 2], True), ([9, 12, 30, 7], True)])
def test_a_table_of_contents_is_left_out_but_not_a_price_list(numbers, stays):
    listed = lines(*(f"{topic} ........ {number}" for topic, number in zip(TOPICS, numbers, strict=True)))
    found = texts(listed, *(lines(f"{topic} are sold here.") for topic in TOPICS))
    assert found[:-4] == [f"{topic}: {number}" for topic, number in zip(TOPICS, numbers, strict=True) if stays]


def test_prices_on_the_page_of_the_contents_stay():
    entries = [f"{topic} ........ {number}" for number, topic in enumerate(TOPICS, 2)]
    listed = lines(*entries, "Delivery ........ $15", "Extras", "Fitting ........ 40")
    found = texts(listed, *(lines(f"{topic} are sold here.") for topic in TOPICS))
    assert found[:-4] == ["Delivery: $15", "Extras", "Fitting: 40"]


@pytest.mark.parametrize(
    "entries",
    [
        ["iPad $599", "iMac $1,299"],
        ["bolt 4", "nut 12"],
        [f"$120 {LONG}", f"$340 {LONG}"],
        [f"(a) {LONG}", f"(b) {LONG}"],
        [f"{LONG} life", "Delivery to islands within ten days costs $40 or more"],
    ],
)
def test_the_lines_of_a_list_are_not_joined(entries):
    assert texts(lines(*entries)) == entries


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("$9⁹⁹, $1,019.⁹⁵, 12,⁵⁰ € or 9€⁹⁰", "$9.99, $1,019.95, 12,50 € or 9.90€"),
        ("$120¹ in 2023²", "$120[^1] in 2023[^2]"),
        ("Sales¹¹ were $120¹²", "Sales[^11] were $120[^12]"),
        ("10⁺³ or 10².⁵", "10^+3 or 10^2.5"),
        ("1¹/2 by 30 inch²", "1 1/2 by 30 inch²"),
    ],
)
def test_a_raised_number_is_cents_a_mark_or_a_power(written, read):
    assert Spelling(written.lower()).mended(written) == read


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ([text("It holds 10", 700), text("6", 704, 7, 123.5), text("rows.", 700, x=131)], ["It holds 10^6 rows."]),
        ([text("It is free.", 700), text("2", 704, 7, 114)], ["It is free.[^2]"]),
        ([text("It is 40 m", 700), text("2", 704, 7, 117)], ["It is 40 m²"]),
        ([text("$29", 700, 30), text("99", 700, 12, 122)], ["$29.99"]),
        ([*lines("XR-", "400"), text("$7", 686, x=450)], ["XR-400 $7"]),
        ([*lines(LONG, "ten years"), text("$70", 686, x=450)], [f"{LONG} ten years $70"]),
        (lines("The drill is not sold in Canada or", "Mexico."), ["The drill is not sold in Canada or Mexico."]),
        (lines("so that the small drill now costs", "$149."), ["so that the small drill now costs $149."]),
        (lines("It has a war-", "ranty."), ["It has a warranty."]),
        (lines("It is built-", "in, as is all that is built-in."), ["It is built-in, as is all that is built-in."]),
        (lines("Buy the XR-", "200."), ["Buy the XR-200."]),
        ([*lines("To remove it, run"), text("make clean", 680, font="Courier")], ["To remove it, run make clean"]),
        ([text("12.1", 700), text(LONG, 700, x=130), text("Acme's life.", 686)], [f"12.1 {LONG} Acme's life."]),
        (lines(f"{LONG} 1 2", f"{LONG} 3 4"), [f"{LONG} 1 2", f"{LONG} 3 4"]),
    ],
)
def test_words_and_figures_are_read_as_they_look(page, expected):
    assert texts(page) == expected


def test_code_and_items_are_not_prose():
    code = [text("x = 1", 660, font="Courier"), text("y = 2", 646, font="Courier")]
    items = [text("• Tapes", 620), text("- Only LTO", 606, x=90)]
    blocks = pdf_blocks(pdf([*lines(f"{LONG} years:"), *code, *items]))
    expected = [("code", 0, "x = 1\ny = 2"), ("item", 1, "Tapes"), ("item", 2, "Only LTO")]
    assert [(block.kind, block.depth, block.text) for block in blocks[1:]] == expected


def test_a_bill_in_a_typewriter_s_letters_is_not_code():
    blocks = pdf_blocks(pdf([*lines(f"{LONG} years."), text("Widget 4 $10.00", 660, font="Courier")]))
    assert blocks[-1].kind == "prose"


@pytest.mark.parametrize(
    ("top", "heading"),
    [
        ([text("Tanks", 740, 14)], "Tanks"),
        ([text("4 new tanks.", 740, 16)], "4 new tanks."),
        ([text("Now $70", 765), text("Tanks", 740, 16)], "Tanks"),
    ],
)
def test_a_slide_is_not_read_under_the_title_of_the_last(top, heading):
    pages = [[text(topic, 740, 16), *lines(f"{LONG} {topic}.")] for topic in TOPICS[:3]]
    blocks = pdf_blocks(pdf(*pages, [*top, *lines(f"{LONG} years.")]))
    assert {block.headings for block in blocks if block.page == 4} == {(heading,)}


def test_a_line_above_headings_side_by_side_is_under_none_of_them():
    cards = [[text(topic, 660, 16, x), text("In stock.", 640, x=x)] for topic, x in [("Pumps", 72), ("Valves", 300)]]
    blocks = pdf_blocks(pdf([*lines("We sell these."), *cards[0], *cards[1]]))
    assert [block.headings for block in blocks] == [(), ("Pumps",), ("Valves",)]


def test_a_title_over_nothing_but_a_footer_is_text():
    footer = text("Prices exclude VAT.", 40)
    pages = [[text(topic, 740, 16), *lines(f"{LONG} {topic}."), footer] for topic in TOPICS]
    assert "Sales doubled" in texts(*pages, [text("Sales doubled", 740, 16), footer])


@pytest.mark.parametrize("order", [1, -1])
def test_large_type_is_a_heading_until_the_next(order):
    body = lines(f"{LONG} years.")
    pages = [
        [text("Pumps", 740, 16), *body][::order],
        lines("They are blue."),
        [text("Valves", 740, 16), *body][::order],
    ]
    assert [block.headings for block in pdf_blocks(pdf(*pages))] == [("Pumps",), ("Pumps",), ("Valves",)]


@pytest.mark.parametrize(("title", "headings"), [("Prices", [(), ("2.1 Prices",)]), ("Slide 1", [()] * 3)])
def test_a_bookmark_is_a_heading_if_the_page_has_it(title, headings):
    data = office_files.pdf(["It is blue.", "2.1 Prices", "It costs $8."], bookmark=title)
    assert [block.headings for block in pdf_blocks(data)] == headings


def test_look_alike_characters_become_those_that_a_search_has():
    assert spelt(with_ligatures("⽤户⻚⾯ e\x1bect \x1crst ﬂow")) == "用户页面 effect first flow"


def scanned(*pages):
    document = pypdfium2.PdfDocument(pdf(*pages))
    for page in document:
        picture = pypdfium2.PdfImage.new(document)
        picture.set_bitmap(pypdfium2.PdfBitmap.new_native(2, 2, raw.FPDFBitmap_BGR))
        picture.set_matrix(pypdfium2.PdfMatrix().scale(612, 792))
        page.insert_obj(picture)
        page.gen_content()
    return saved(document)


def test_a_scanner_s_stamp_is_no_text_but_the_words_on_a_picture_are():
    with pytest.raises(ValueError, match="OCR"):
        pdf_blocks(scanned(*[[text("Scanned with Acme", 40)]] * 2))
    offers = ["XR-100: $99", "XR-200: $120"]
    assert [block.text for block in pdf_blocks(scanned(*map(lines, offers)))] == offers


def test_a_warning_names_the_file_and_its_scanned_pages(tmp_path, caplog):
    (file := tmp_path / "contract.pdf").write_bytes(scanned(*[lines(LONG, "three years.")] * 10, []))
    assert read_blocks(file)
    assert "contract.pdf" in caplog.messages[-1]
    assert caplog.messages[-1].endswith("need OCR: 11")
