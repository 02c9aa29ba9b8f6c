"""A saved page loses the site's furniture, and nothing of its main part."""

import random
import re

from troupeflow.tools.documents.html import html_parts, saved_page_parts

TAGS = ["div", "p", "span", "a", "table", "tr", "td", "li", "ul", "h2", "pre", "x-part", "footer", "nav", "br"]


def soup(chance, word):
    """Tags that may stay open, and numbered words."""
    pieces, opened = [], []
    for number in range(chance.randrange(10)):
        if (roll := chance.random()) < 0.45:
            opened.append(chance.choice(TAGS))
            pieces.append(f"<{opened[-1]}{chance.choice(['', ' class=footer', ' class=nav'])}>")
        else:
            pieces.append(f"</{opened.pop()}>" if opened and roll < 0.7 else f" {word}{number} ")
    return "".join(pieces + [f"</{tag}>" for tag in reversed(opened)] * chance.randrange(2))


def main_words(parts):
    return set(re.findall(r"main\d", " ".join(part.text for part in parts)))


def test_the_main_part_loses_nothing_whatever_is_around_it():
    for chance in map(random.Random, range(1500)):
        tag = chance.choice(["main", "x-main"])
        page = f"{soup(chance, 'site')}<{tag} role=main>{soup(chance, 'main')}</{tag}>{soup(chance, 'site')}"
        assert main_words(saved_page_parts(page)) == main_words(html_parts(page)), page


def test_text_just_before_a_footer_stays_and_the_footer_goes():
    page = "<x-main role=main>It is free.</x-main><x-footer><p>About us</p></x-footer>"
    assert [part.text for part in saved_page_parts(page)] == ["It is free."]
