"""A run as a notebook shows it with no kernel and no script."""

from troupeflow.views import html_parts as parts
from troupeflow.views.drawing import pictured
from troupeflow.views.history import History
from troupeflow.views.inner_steps import rows_of, steps_inside
from troupeflow.views.scene_builder import stage
from troupeflow.views.viewed_run import ViewedRun, history_of
from troupeflow.views.wording import counted, dotted, duration, output_text, usage_words

_MOST_ITEMS = 300


def run_bundle(run: ViewedRun) -> dict[str, str]:
    outline, history = run.outline(), history_of(run)
    scene = stage(outline, history)
    bundle = pictured(scene)
    spent = duration(history.clock) if history.clock else ""
    facts = parts.muted(dotted(spent, usage_words(history.usage), f"run {run.id}"))
    body = parts.heading(outline.name, parts.badge(history.status), facts) + bundle["text/html"]
    for card in scene.cards.values():
        if card.kind == "map" and card.path is not None:
            body += _items(run, history, card.path, card.path or card.title)
    if history.error:
        body += parts.section("Error", parts.block(str(history.error), "red"))
    elif history.status == "done":
        body += parts.section("Output", parts.block(run.report() if run.has_report else output_text(run.output)))
    elif history.note:
        body += parts.block(history.note, "amber")
    body += parts.section("State", parts.keyed(run.state.items()))
    return bundle | {"text/html": parts.page(body)}


def _items(run: ViewedRun, history: History, path: str, title: str) -> str:
    steps = steps_inside(history, path)
    if len(steps) > _MOST_ITEMS:  # Those that went wrong must not be the ones left out.
        steps.sort(key=lambda step: step.last.status in ("done", "inherited"))
    rows = [
        [parts.name(row["path"]), parts.badge(row["status"]), parts.inline(row["input"]), parts.inline(row["result"])]
        for row in rows_of(run, steps[:_MOST_ITEMS], 300)
    ]
    more = parts.muted(f"… and {len(steps) - _MOST_ITEMS:,} more") if len(steps) > _MOST_ITEMS else ""
    table = parts.table(["Step", "Status", "Item", "Result"], rows) + more
    return parts.folded(parts.name(f"{title}: {counted(len(steps), 'item')}"), table) if steps else ""
