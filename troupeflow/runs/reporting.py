"""A run's output, checked against all that the run found."""

from typing import Any

from troupeflow.journal.journal import Journal
from troupeflow.journal.ledger import Ledger
from troupeflow.nodes.research.instructions import BRIEFED
from troupeflow.nodes.research.queries import things_compared
from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.state.values import Prose, as_text, plain
from troupeflow.tools.citations.checking import check
from troupeflow.tools.citations.markdown import as_markdown
from troupeflow.tools.citations.report import Report, Searches


def checked_report(journal: Journal, output: Any) -> Report:
    ledger = journal.ledger
    task = as_text(plain(ledger.creation["task"]))
    return check(
        as_text(output),
        [Source(**source) for source in list(ledger.sources.values())],
        task=task,
        compared=things_compared(task),
        searches=_searches(ledger) if is_research(journal) else None,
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
    if recipe.get("docs") or recipe.get("web"):
        return True
    traces = list(journal.ledger.traces.values())
    # Without a model no step is briefed.
    is_ours = journal.head.workflow == "research" and any(trace.plan_events for trace in traces)
    return is_ours or any(BRIEFED in trace.decisions for trace in traces)


def _searches(ledger: Ledger) -> Searches:
    """A search is a tool call with a `query`. One that gave passages at any try has neither failed nor been empty."""
    queries: dict[tuple[str, str], str] = {}
    outcomes: dict[str, set[str]] = {}
    for record in list(ledger.records):
        if record["type"] == "tool_called" and isinstance(arguments := record["arguments"], dict):
            if isinstance(query := arguments.get("query"), str) and query.strip():
                queries[record["step"], record["call"]] = query
        elif record["type"] == "tool_returned" and (query := queries.get((record["step"], record["call"]))):
            outcome = "failed" if record["error"] else "empty" if record["empty"] else "found"
            outcomes.setdefault(query, set()).add(outcome)
    # A function searches with no tool call, and a fork does not take over its run's calls.
    is_whole = bool(ledger.usage_by_step) and not ledger.creation.get("forked_from")
    return Searches(
        none_made=is_whole and not ledger.sources and all(seen == {"failed"} for seen in outcomes.values()),
        empty=[query for query, seen in outcomes.items() if seen - {"failed"} == {"empty"}],
        failed=[query for query, seen in outcomes.items() if seen == {"failed"}],
    )
