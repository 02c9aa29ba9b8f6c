"""Ways to use the run view in a browser, on the page or in the widget."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


def cards(within, path):
    """A replaced step comes before its successor."""
    return within.locator(f'.tf-graph:visible [data-step="{path}"]')


def card(within, path):
    return cards(within, path).last


def open_step(within, path):
    card(within, path).click()
    expect(within.locator(".tf-inspector header b")).to_have_text(path)
    return within.locator(".tf-inspector")


def open_tab(within, name):
    within.get_by_role("tab", name=name).click()
    return within.locator(".tf-page:visible")


def expect_status(within, words):
    expect(within.locator(".tf-facts .tf-chip")).to_have_text(words)
