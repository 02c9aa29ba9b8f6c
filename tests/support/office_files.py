"""Small real PDF, Word, PowerPoint and Excel files."""

import io
import zipfile


def pdf(*pages, ruled=False, bookmark=None):
    """Each page is a list of lines, or of rows of cells, in ASCII."""
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", "", "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"]
    for lines in pages:
        rows = [[line] if isinstance(line, str) else line for line in lines]
        text = "\n".join(
            f"BT /F1 11 Tf {72 + 150 * x} {720 - 14 * y} Td ({cell}) Tj ET"
            for y, row in enumerate(rows)
            for x, cell in enumerate(row)
        )
        boxes = (f"\n{70 + 150 * x} {717 - 14 * y} 150 14 re S" for y, row in enumerate(rows) for x in range(len(row)))
        text += "".join(boxes) if ruled else ""
        objects.append(f"<< /Length {len(text)} >>\nstream\n{text}\nendstream")
        resources = "/MediaBox [0 0 612 792] /Resources << /Font << /F1 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {len(objects)} 0 R >>")
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"
    if bookmark:
        objects.append(f"<< /Title ({bookmark}) /Dest [5 0 R /Fit] >>")
        objects[0] = f"<< /Type /Catalog /Pages 2 0 R /Outlines << /First {len(objects)} 0 R >> >>"
    file, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    return (
        f"{file}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(file)}\n%%EOF".encode()
    )


def docx(paragraph, rows=(), styles=""):
    """A paragraph is its words, or the XML of what is in it."""

    def text(words):
        return f"<w:p>{words}</w:p>" if words.startswith("<w:") else f"<w:p><w:r><w:t>{words}</w:t></w:r></w:p>"

    table = "".join(f"<w:tr>{''.join(f'<w:tc>{text(cell)}</w:tc>' for cell in row)}</w:tr>" for row in rows)
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<w:body>{text(paragraph)}<w:tbl>{table}</w:tbl></w:body>"
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{namespace}">{body}</w:document>')
        if styles:
            archive.writestr("word/styles.xml", f'<w:styles xmlns:w="{namespace}">{styles}</w:styles>')
    return file.getvalue()


def pptx(*slides):
    from pptx import Presentation

    deck = Presentation()
    for title, text in slides:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, text
    return _saved(deck)


def xlsx(sheet, rows, merged=(), **formats):
    from openpyxl import Workbook

    book = Workbook()
    book.active.title = sheet
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, form in formats.items():
        book.active[cell].number_format = form
    return _saved(book)


def _saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()
