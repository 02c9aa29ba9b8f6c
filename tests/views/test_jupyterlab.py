"""The displays and the widget in a real JupyterLab. TROUPEFLOW_TEST_SCREENSHOTS=DIR keeps the pictures."""

import io
import shutil
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from PIL import Image

from tests.support.browser import chromium, jupyterlab, keep_screenshot, open_page
from tests.support.run_view import card, expect, expect_status, open_step, open_tab
from tests.support.serving import eventually
from tests.views.flows import MARKUP, function, repaired
from troupeflow import Agent, Sequential

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyterlab")]

ROOT = Path(__file__).resolve().parents[2]
SETUP = f"""
import asyncio, os, random, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.views.flows import *
from troupeflow import Agent, Pipeline, Sequential
from troupeflow.testing import *
"""
THREE_STEPS = """
class Halting(FunctionModel):
    async def _astream(self, messages, *args, **options):
        async for chunk in super()._astream(messages, *args, **options):
            while "END" in chunk.text and not os.path.exists("go-on"):
                await asyncio.sleep(0.05)
            yield chunk

def price(product: str) -> str:
    "Looks a price up."
    return "每人每月 45 元"

script = ScriptedModel([tool_call("price", product="云雀"), MARKUP])
finder = Agent("研究员", "Find the price.", tools=[price], model=script)
writer = Agent("writer", "Write it up.", model=Halting(lambda messages: "The report so far END"))
Sequential([finder, writer, function("count", len)], name="report").start("云雀多少钱？").widget()
"""
HUNDRED_STEPS = """
chance, flow = random.Random(1), Pipeline(name="hundred")
for n in range(100):
    needs = {f"step {chance.randrange(max(0, n - 12), n)}" for _ in range(1 + n % 3 // 2)} if n else []
    flow.add(f"step {n}", function("f", lambda value: "ok"), needs=sorted(needs))
flow.start("go").widget()
"""
TYPED = """
from pydantic import BaseModel
from troupeflow import Budget

class Price(BaseModel):
    dollars: int

make = function("make", lambda task: {1: [Price(dollars=7)], 2: 1.0}, approve="after")
agents = [Agent(name, model=FunctionModel(lambda messages: messages[-1].text)) for name in "ab"]
Sequential([make, function("show", lambda value: repr(value)), *agents]).run("go", budget=Budget(calls=1)).widget()
"""
ENDLESS = """
async def endless(task):
    await asyncio.sleep(600)

widget = Sequential([endless]).start("go").widget()
widget
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")

    @contextmanager
    def opened(name, cells=None, theme="light", run=True):
        if cells:
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / name)
        with open_page(browser, color_scheme=theme) as page:
            page.goto(address(name))
            expect(page.locator(".jp-Notebook .jp-Cell").first).to_be_visible()
            expect(page.locator("body")).to_have_attribute("data-jp-theme-light", str(theme == "light").lower())
            expect(page.locator("#jupyterlab-splash")).to_have_count(0)
            page.evaluate("jupyterapp.shell.collapseLeft()")
            if run:
                expect(page.get_by_text("| Idle")).to_be_visible()
                page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            yield page

    opened.folder = folder
    with jupyterlab(folder) as address, chromium() as browser:
        yield opened


def code(*sources):
    return [nbformat.v4.new_code_cell(source, metadata={"jupyter": {"source_hidden": True}}) for source in sources]


def press(page, name):
    page.locator(".tf-run").get_by_role("button", name=name, exact=True).click()


def is_dark(element):
    picture = Image.open(io.BytesIO(element.screenshot())).convert("L")
    return max(picture.getcolors())[1] < 60


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_step_inspect_stream_fork_and_compare(lab, theme):
    (lab.folder / "go-on").unlink(missing_ok=True)
    with lab(f"three-{theme}.ipynb", code(SETUP, THREE_STEPS), theme) as page:
        view, inspector = page.locator(".tf-run"), page.locator(".tf-inspector")
        press(page, "Step")
        expect(card(page, "研究员")).to_have_attribute("data-status", "done")
        expect(card(page, "writer")).to_have_attribute("data-status", "pending")
        card(page, "研究员").click()
        for words in ("Find the price.", '{"product": "云雀"}', "每人每月 45 元", MARKUP):
            expect(inspector).to_contain_text(words)
        assert view.locator("img").count() == 0
        assert is_dark(view) == (theme == "dark")
        keep_screenshot(view, f"three-{theme}")

        card(page, "研究员").press("ArrowRight")
        page.keyboard.press("Enter")
        expect(inspector.locator("header b")).to_have_text("writer")
        press(page, "Run")
        expect(page.locator(".tf-stream")).to_have_text("The report so far")
        expect(card(page, "writer")).to_have_attribute("data-status", "running")
        keep_screenshot(view, f"streaming-{theme}")
        press(page, "Pause")
        page.wait_for_timeout(500)
        (lab.folder / "go-on").touch()
        expect(page.locator(".tf-facts")).to_contain_text("paused")
        press(page, "Run")
        expect(page.locator(".tf-facts")).to_contain_text("done")

        press(page, "Edit and fork")
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("a bad dd report")  # Each of a, b and dd is also a shortcut of the notebook.
        keep_screenshot(view, f"editing-{theme}")
        press(page, "Fork")
        expect(card(page, "writer")).to_have_attribute("data-status", "edited")
        press(page, "Run")
        expect(card(page, "count")).to_have_attribute("data-status", "done")
        view.get_by_role("tab", name="Compare").click()
        expect(view.locator("ins").last).to_have_text("15")
        keep_screenshot(view, f"compare-{theme}")


def test_a_plan_is_edited_and_its_replan_approved(lab):
    with lab("plan.ipynb", code(SETUP, 'repaired(approve="plan").run("go").widget()')) as page:
        view = page.locator(".tf-run")
        view.get_by_label("Task").first.fill("先做 a")
        view.get_by_label("Needs").last.fill("a，nowhere")
        press(page, "Approve with edits")
        expect(view.get_by_role("alert")).to_contain_text("nowhere")
        expect(view.get_by_label("Task").first).to_have_value("先做 a")
        keep_screenshot(view, "question")
        view.get_by_label("Needs").last.fill("a，b")
        press(page, "Approve with edits")
        expect(card(page, "b")).to_have_attribute("data-status", "failed")
        press(page, "Approve")
        expect(page.locator(".tf-facts")).to_contain_text("done")
        expect(card(page, "a")).to_contain_text("先做 a")
        card(page, "b").click()
        expect(page.locator(".tf-inspector")).to_contain_text("An earlier try failed")
        keep_screenshot(view, "replanned")
        view.get_by_role("tab", name="Timeline").click()
        expect(card(page, "b").locator(".tf-bar")).to_have_count(2)
        keep_screenshot(view, "timeline")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_hundred_steps_stay_legible(lab, theme):
    with lab(f"hundred-{theme}.ipynb", code(SETUP, HUNDRED_STEPS), theme) as page:
        press(page, "Run")
        expect(page.locator('.tf-step[data-status="done"]')).to_have_count(100)
        card(page, "step 50").click()
        expect(page.locator(".tf-inspector header b")).to_have_text("step 50")
        expect(card(page, "step 50")).to_be_in_viewport()
        assert card(page, "step 50").locator("text").first.bounding_box()["height"] >= 10
        keep_screenshot(page.locator(".tf-run"), f"hundred-{theme}")


def test_edits_keep_their_types_and_the_saved_notebook_shows_the_run_as_it_ended(lab):
    with lab("typed.ipynb", code(SETUP, TYPED)) as page:
        view = page.locator(".tf-run")
        view.locator("textarea").fill(view.locator("textarea").input_value().replace("7", "8"))
        press(page, "Approve with edits")
        view.get_by_label("Model calls").fill("9")
        press(page, "Run with this budget")
        expect(open_tab(view, "Output")).to_contain_text("{1: [Price(dollars=8)], 2: 1.0}")
        view.get_by_role("tab", name="Graph").click()
        editor = open_step(view, "make").locator("textarea")
        press(page, "Edit and fork")
        editor.fill(editor.input_value().replace("8", "9"))
        view.get_by_role("button", name="Fork", exact=True).dblclick()
        press(page, "Run")
        expect(open_tab(view, "Output")).to_contain_text("{1: [Price(dollars=9)], 2: 1.0}")
        expect(view.get_by_label("Run on show").locator("option")).to_have_count(2)
        expect(page.locator(".tf-still")).to_contain_text("dollars=9")
        expect(page.locator(".tf-still")).to_be_hidden()
        page.evaluate("jupyterapp.commands.execute('docmanager:save')")
        eventually(lambda: "dollars=9" in (lab.folder / "typed.ipynb").read_text())
    # A copy has a new kernel. It is trusted while it is the same as what JupyterLab signed.
    saved = (lab.folder / "typed.ipynb").read_text()
    for name, text in {"trusted": saved, "untrusted": saved.replace("import asyncio", "import  asyncio")}.items():
        (lab.folder / f"{name}.ipynb").write_text(text)
        with lab(f"{name}.ipynb", run=False) as page:
            expect(page.get_by_text("| Idle")).to_be_visible()
            expect(page.get_by_text("✓ done")).to_be_visible()
            expect(page.get_by_text("Price(dollars=9)")).to_be_visible()
            expect(page.locator(".jp-OutputArea style")).to_have_count(2 if name == "trusted" else 0)
            expect(page.get_by_text("model not found")).to_be_hidden()
            keep_screenshot(page, f"reopened-{name}")


def test_cancel_stops_a_cells_run_and_an_interrupt_stops_the_widgets(lab):
    with lab("endless.ipynb", code(SETUP, ENDLESS, "widget.run.resume().status")) as page:
        expect_status(page, "running")
        press(page, "Cancel")
        expect(page.locator(".jp-OutputArea-output").last).to_have_text("'cancelled'")
        press(page, "Run")
        expect_status(page, "running")

        def interrupted():
            page.evaluate("jupyterapp.commands.execute('notebook:interrupt-kernel')")
            page.wait_for_timeout(500)
            return "It was interrupted" in page.locator(".tf-run").inner_text()

        eventually(interrupted)
        expect_status(page, "paused")


def test_a_batch_has_a_bar(lab):
    with lab("batch.ipynb", code(SETUP, 'runs = function("f", lambda n: 1 / n).batch([0, 1, 2])')) as page:
        expect(page.locator(".jp-OutputArea-output")).to_have_text("3 of 3 · 1 failed")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_saved_untrusted_notebook_shows_its_pictures_and_tables(lab, theme):
    name = f"saved-{theme}.ipynb"
    shutil.copy(ROOT / "notebooks" / "4-step-fork-compare.ipynb", lab.folder / name)
    with lab(name, theme=theme, run=False) as page:
        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.locator("ins").first).to_be_attached()
        pictures = outputs.locator("img")
        assert pictures.count() >= 3
        assert all(picture.evaluate("image => image.naturalWidth") > 100 for picture in pictures.all())
        assert is_dark(pictures.first) == (theme == "dark")
        assert outputs.locator("mjx-container").count() == 0
        for number, output in enumerate(outputs.filter(visible=True).all()):
            keep_screenshot(output, f"saved-{theme}-{number}")


def test_mermaid_itself_reads_awkward_names_as_text(lab):
    names = ["开始", "end", 'a"b（c）', MARKUP, "**x** _y_ %%{z}%% fa:fa-car $$1$$", "1. a_b"]
    texts = ["C:\\new\\notes.txt", "推导 $$x^2$$ 的导数", "图标 fa:fa-car"]
    agents = [Agent(f"a{number}", text) for number, text in enumerate(texts)]
    flows = [Sequential([*map(function, names), *agents], name="x"), repaired().run("go")]
    cells = [nbformat.v4.new_markdown_cell(f"```mermaid\n{flow.draw('mermaid')}```") for flow in flows]
    with lab("mermaid.ipynb", cells, run=False) as page:
        pictures = page.locator(".jp-RenderedMermaid img")
        expect(pictures).to_have_count(2)
        read = """async image => {
            const svg = new DOMParser().parseFromString(await (await fetch(image.src)).text(), "text/html");
            return [...svg.querySelectorAll(".nodeLabel")].map(label => label.textContent.replaceAll("\\u200b", ""));
        }"""
        assert pictures.first.evaluate(read) == ["start", *names, *(it.name + it.instructions for it in agents), "end"]
