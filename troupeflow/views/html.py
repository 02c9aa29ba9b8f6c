"""The workspace, an entry, a plan, usage and a diff as HTML that needs no kernel, script or style sheet."""

from troupeflow.state.diff import Change, Diff
from troupeflow.state.errors import UsageError
from troupeflow.state.outline import END, START, Outline, OutlineEdge, OutlineNode
from troupeflow.state.plan import Plan, PlanStep
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten
from troupeflow.state.usage import RunUsage, Usage
from troupeflow.state.workspace import Entry, Workspace
from troupeflow.views import html_parts as parts
from troupeflow.views.differences import Piece, differences
from troupeflow.views.drawing import draw
from troupeflow.views.language import say
from troupeflow.views.turns import Turn, turns
from troupeflow.views.wording import clipped, counted, dollars, dotted, usage_words, value_text

# A table holds many values, and a notebook is saved whole.
_LONGEST_CELL = 3000
_MOST_ROWS = 300
_ROLE_TONES = {"user": "blue", "assistant": "green", "call": "violet", "result": "teal"}


def to_html(obj: object) -> str:
    match obj:
        case Workspace():
            return parts.page(_workspace(obj))
        case Entry():
            return parts.page(_entry(obj))
        case Plan():
            return parts.page(_plan(obj))
        case Usage():
            return parts.page(_usage(obj))
        case Diff():
            return parts.page(_diff(obj))
    raise UsageError(f"a {type(obj).__name__} has no HTML display", "Give a Workspace, Entry, Plan, Usage or Diff.")


def _number(value: int | None) -> str:
    return parts.muted(say("unknown")) if value is None else f"{value:,}"


def _left_out(total: int) -> str:
    return parts.muted(f"… and {total - _MOST_ROWS:,} more") if total > _MOST_ROWS else ""


def _workspace(workspace: Workspace) -> str:
    rows = [
        [
            parts.name(entry.path) + (" " + parts.chip("✎ edited", "violet") if entry.details.get("edited") else ""),
            parts.preview(value_text(entry.value), _LONGEST_CELL),
            parts.muted(shorten(", ".join(entry.reads), 80)),
            str(len(entry.sources) or ""),
            _number(entry.usage.tokens) if entry.usage.calls else "",
        ]
        for entry in (workspace[path] for path in list(workspace)[:_MOST_ROWS])
    ]
    size = "1 entry" if len(workspace) == 1 else f"{len(workspace):,} entries"
    task = "" if workspace.task is None else shorten(value_text(workspace.task), 120)
    table = parts.table(["Step", "Value", "Made from", "Sources", "Tokens"], rows, numbers=2) if rows else ""
    return parts.heading("Workspace", parts.muted(dotted(size, task))) + table + _left_out(len(workspace))


def _entry(entry: Entry) -> str:
    author = "edited" if entry.details.get("edited") else f"by {entry.author}" if entry.author else ""
    version = f"version {entry.version}" if entry.version > 1 else ""
    reads = f"made from {shorten(', '.join(entry.reads), 200)}" if entry.reads else ""
    body = parts.heading(entry.path, parts.muted(dotted(author, version, reads, usage_words(entry.usage))))
    body += parts.block(value_text(entry.value), "green")
    if entry.details.keys() - {"edited"}:
        rows = [
            [parts.name(key), parts.preview(value_text(value), _LONGEST_CELL)] for key, value in entry.details.items()
        ]
        body += parts.folded(parts.name("Details"), parts.table([], rows), is_open=True)
    if entry.updates:
        body += parts.folded(parts.name("Updates of the state"), parts.keyed(entry.updates), is_open=True)
    if entry.input is not None:
        body += parts.folded(parts.name("Input"), parts.block(value_text(entry.input)), is_open=not entry.messages)
    if entry.messages:
        table = parts.table([], map(_turn, turns(entry.messages)))
        body += parts.folded(parts.name("Prompt and tool calls"), table, is_open=True)
    if entry.sources:
        table = parts.table([], map(_source, entry.sources[:_MOST_ROWS])) + _left_out(len(entry.sources))
        body += parts.folded(parts.name(counted(len(entry.sources), "source")), table, len(entry.sources) <= 5)
    return body


def _turn(turn: Turn) -> list[str]:
    role = parts.chip("error", "red") if turn.failed else parts.chip(turn.role, _ROLE_TONES.get(turn.role, "muted"))
    if turn.role in ("system", "user"):
        return [role, parts.block(turn.text)]
    tool = parts.name(turn.tool) + " " if turn.tool else ""
    return [role, tool + parts.preview(turn.text, parts.LONGEST_TEXT)]


def _source(source: Source) -> list[str]:
    place = dotted(source.location, "" if source.page is None else f"page {source.page}")
    title = f"{parts.name(source.title)} {parts.muted(place)}"
    return [parts.chip(source.id), f"<div>{title}</div>{parts.preview(source.text, _LONGEST_CELL)}"]


def _agents(step: PlanStep) -> str:
    return dotted(", ".join(step.agent), step.merge or "") if isinstance(step.agent, list) else step.agent or ""


def _plan(plan: Plan) -> str:
    has_agents = any(step.agent for step in plan.steps)
    rows = (
        [parts.name(step.id), parts.preview(step.task, _LONGEST_CELL), " ".join(map(parts.chip, step.needs))]
        + [parts.inline(_agents(step))] * has_agents
        for step in plan.steps
    )
    table = parts.table(["Step", "Task", "Needs"] + ["Agent"] * has_agents, rows)
    return parts.heading("Plan", parts.muted(counted(len(plan.steps), "step"))) + _plan_picture(plan) + table


def _plan_picture(plan: Plan) -> str:
    # Numbered, since a plan that nobody has checked yet may call a step anything.
    ids = {step.id: str(index) for index, step in enumerate(plan.steps)}
    steps = {ids[step.id]: step for step in plan.steps}
    pairs = [(ids[need], node) for node, step in steps.items() for need in step.needs if need in ids]
    if not pairs:
        return ""
    pairs += [(START, node) for node, step in steps.items() if not step.needs]
    pairs += [(node, END) for node in sorted(steps.keys() - {source for source, _ in pairs})]
    nodes = [
        OutlineNode(id=node, step=step.id, member=Outline(name=step.id, kind="agent", description=step.task))
        for node, step in steps.items()
    ]
    edges = [OutlineEdge(source=source, target=target) for source, target in pairs]
    try:
        return parts.picture(draw(Outline(name="plan", kind="plan", nodes=nodes, edges=edges)), "The plan's graph")
    except UsageError:
        return ""  # Without the extra, the table says the same.


def _usage_table(title: str, usages: list[tuple[str, Usage]]) -> str:
    most = max(usage.tokens or 0 for _, usage in usages) or 1

    def row(name: str, usage: Usage) -> list[str]:
        size = f"width:{round(120 * (usage.tokens or 0) / most)}px;height:9px;margin-top:5px;border-radius:2px"
        bar = f'<div style="{size};background-color:{parts.tint("blue", 0.6)}"></div>' if len(usages) > 1 else ""
        cost = parts.muted(say("unknown")) if usage.cost is None else parts.inline(dollars(usage.cost))
        return [name, bar, f"{usage.calls:,}", _number(usage.input_tokens), _number(usage.output_tokens), cost]

    rows = [row(*pair) for pair in usages[:_MOST_ROWS]]
    titles = [title, "", *map(say, ("Calls", "Tokens in", "Tokens out", "Cost"))]
    return parts.table(titles, rows, 4) + _left_out(len(usages))


def _usage(usage: Usage) -> str:
    body = parts.heading("Usage", parts.muted(usage_words(usage)))
    if not isinstance(usage, RunUsage) or not (usage.by_step or usage.by_model):
        return body + (_usage_table("", [("total", usage)]) if usage.calls else "")
    for title, shares in (("Step", usage.by_step), ("Model", usage.by_model)):
        if shares:
            table = _usage_table(title, [(parts.inline(name), share) for name, share in shares.items()])
            body += f'<div style="margin-bottom:10px">{table}</div>'
    return body


def _diff(diff: Diff) -> str:
    sides = [f"{side} {run_id}" for side, run_id in zip(("− run", "+ run"), diff.run_ids, strict=True)]
    body = parts.heading(say("Diff"), parts.muted(say("{} different · {} the same", len(diff), len(diff.same))))
    names = [parts.chip(sides[0], "red"), parts.chip(sides[1], "green")]
    body += _usage_table(say("What each cost"), list(zip(names, diff.usage, strict=True)))
    for path in list(diff)[:_MOST_ROWS]:
        body += parts.section(path, parts.table([], [_change(diff[path])], equal=True))
    body += _left_out(len(diff))
    return body + parts.section(say("The same in both"), parts.muted(shorten(", ".join(diff.same), 600)))


def _with_updates(entry: Entry) -> str:
    updates = (f"{key} = {value_text(value)}" for key, value in entry.updates if value != entry.value)
    return "\n".join([value_text(entry.value), *updates])


def _change(change: Change) -> list[str]:
    before, after = ("" if entry is None else _with_updates(entry) for entry in change)
    shared = next((at for at, (old, new) in enumerate(zip(before + "\0", after + "\1", strict=False)) if old != new), 0)
    # Long texts are clipped, which must not hide where they part.
    skipped = max(0, shared - 200) if max(len(before), len(after)) > parts.LONGEST_TEXT else 0
    lead = parts.muted(f"{counted(skipped, 'character')} the same … ") if skipped else ""
    pieces = differences(clipped(before[skipped:], parts.LONGEST_TEXT), clipped(after[skipped:], parts.LONGEST_TEXT))
    cells = [_marked(pieces[0], "del", "red"), _marked(pieces[1], "ins", "green")]
    return [
        parts.muted(say("not in this run")) if entry is None else parts.wrapped(lead + cell)
        for entry, cell in zip(change, cells, strict=True)
    ]


def _marked(pieces: list[Piece], tag: str, tone: str) -> str:
    style = f"background-color:{parts.tint(tone, 0.28)};text-decoration:none;border-radius:2px"
    return "".join(
        f'<{tag} style="{style}">{parts.inline(text)}</{tag}>' if changed else parts.inline(text)
        for text, changed in pieces
    )
