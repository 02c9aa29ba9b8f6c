"""A run's output, checked against all that the run found."""

from typing import Any

from troupeflow.journal.journal import Journal
from troupeflow.journal.ledger import Ledger
from troupeflow.nodes.extractive.product_names import top_paths
from troupeflow.nodes.research.instructions import BRIEFED
from troupeflow.nodes.research.lookups import calls_with, pages_read
from troupeflow.nodes.research.queries import things_compared
from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.state.values import Prose, as_text, plain
from troupeflow.tools.citations.checking import check
from troupeflow.tools.citations.markdown import as_markdown
from troupeflow.tools.citations.report import Report, Searches


def checked_report(journal: Journal, output: Any) -> Report:
    ledger = journal.ledger
    task = as_text(plain(ledger.task()))
    sources = [Source(**source) for source in list(ledger.sources.values())]
    return check(
        as_text(output),
        sources,
        task=task,
        compared=things_compared(task, top_paths(sources=sources)),
        searches=_searches(ledger) if is_research(journal) else None,
        redirects=pages_read(ledger),
        is_prose=isinstance(output, str | Prose),
    )


def rendered(report: Report, format: str, title: str) -> str:
    if format == "markdown":
        return as_markdown(report)
    if format != "html":
        raise UsageError(f"format={format!r} is unknown", 'Give "markdown" or "html".')
    from troupeflow.views.report_page import report_page

    return report_page(report, title)


def is_research(journal: Journal) -> bool:
    recipe = journal.head.recipe or {}
    if not recipe.get("flow") and (recipe.get("docs") or recipe.get("web")):
        return True
    traces = list(journal.ledger.traces.values())
    # Without a model no step is briefed.
    is_ours = journal.head.workflow == "research" and any(trace.plan_events for trace in traces)
    return is_ours or any(BRIEFED in trace.decisions for trace in traces)


def _searches(ledger: Ledger) -> Searches:
    calls = list(calls_with("query", ledger))
    answered = {(query, call["tool"]) for query, call in calls if not call["error"]}
    found = {query for query, call in calls if not call["error"] and not call["empty"]}
    # A function searches with no tool call, and a fork does not take over its run's calls.
    is_whole = bool(ledger.usage_by_step) and not ledger.creation.get("forked_from")
    failed = [f"{call['tool']}: {query}" for query, call in calls if (query, call["tool"]) not in answered]
    empty = [query for query, call in calls if call["empty"] and query not in found]
    if not (calls or ledger.usage_by_step or ledger.sources or ledger.creation.get("forked_from")):
        empty = [as_text(plain(ledger.task()))]  # With no model, code has searched for it.
    return Searches(
        none_made=is_whole and not ledger.sources and not answered,
        empty=list(dict.fromkeys(empty)),
        failed=list(dict.fromkeys(failed)),
    )
