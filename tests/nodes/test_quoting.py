import random

from troupeflow.nodes.extractive.quoting import best_quotes, clipped
from troupeflow.nodes.extractive.side_by_side import side_by_side
from troupeflow.state.sources import Source
from troupeflow.tools.documents.terms import width


def table(found, aspects=()):
    rows = side_by_side(found, aspects, chinese=False, room=2400)
    return {row.aspect: [" ".join(quote.text for quote in cell) for cell in row.cells] for row in rows}


def test_the_answering_sentence_comes_first_without_its_footnote():
    source = Source(location="a.md", text="The bridge is red. The bridge opened in 1937.[4] Gulls nest on it.")
    first = best_quotes("When did the bridge open?", [source], room=500)[0]
    assert (first.text, first.source) == ("The bridge opened in 1937.", source.id)


def test_another_products_price_is_no_answer():
    sources = [Source(location=f"{name}.md", text=f"The plan costs ${n}.") for n, name in enumerate(["acme", "zeta"])]
    assert [quote.text for quote in best_quotes("What does Acme cost?", sources, room=500)] == ["The plan costs $0."]


def test_a_long_sentence_is_clipped_around_its_keywords():
    chance = random.Random(0)
    for _ in range(40):
        words = chance.choices(["and so on ", "很长的句子，"], k=80)
        words.insert(chance.randrange(80), "zeppelin ")
        text = clipped("".join(words), "zeppelin", room=150)
        assert width(text) <= 150
        assert "zeppelin" in text
        assert text.strip("…") in "".join(words)


def test_a_sentence_goes_to_the_thing_that_it_is_about():
    text = "Acme is a chat app. It costs $5.\nAcme Pro is a bigger one. It costs $9.\nLunch costs $3."
    shared = [Source(location="notes.md", text=text)]
    assert table({"Acme": shared, "Acme Pro": shared}, ["price", "colour"]) == {
        "price": ["It costs $5.", "It costs $9."],
        "colour": ["", ""],
    }


def test_rows_follow_the_headings_that_the_documents_share():
    def document(name, **sections):
        return [Source(location=f"{name}.md", title=f"{name} › {top}", text=text) for top, text in sections.items()]

    found = {
        "Acme": document("Acme", Battery="Ten hours.", About="Acme is a phone.", Colours="Red."),
        "Zeta": document("Zeta", About="Zeta is a tablet.", Battery="Six hours."),
    }
    assert table(found) == {
        "Overview": ["Acme is a phone.", "Zeta is a tablet."],
        "Battery": ["Ten hours.", "Six hours."],
    }
