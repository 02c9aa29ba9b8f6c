"""An evaluation's results, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from troupeflow.cli.columns import columns
from troupeflow.evaluation.scores import Estimate, scores
from troupeflow.evaluation.trials import Outcome
from troupeflow.state.text import shorten

Results = Mapping[str, Sequence[Outcome]]
_MISSES_SHOWN = 10
_ROWS = {
    "success": ("Success", "{:.0%}", ""),
    "recovery": ("Recovery", "{:.0%}", "no replan"),
    "tokens": ("Tokens a task", "{:,.0f}", "unknown"),
    "cost": ("Cost a task", "${:.4f}", "unknown"),
    "seconds": ("Seconds a task", "{:.2f}", ""),
}


def sheet_data(results: Results) -> dict[str, Any]:
    return {
        name: {key: score and asdict(score) for key, score in scores(outcomes).items()}
        | {"runs": [asdict(outcome) for outcome in outcomes]}
        for name, outcomes in results.items()
    }


def sheet_text(results: Results) -> str:
    scored = [scores(outcomes) for outcomes in results.values()]
    rows = {key: [title, *(_cell(each[key], *how) for each in scored)] for key, (title, *how) in _ROWS.items()}
    for column, outcomes in enumerate(results.values(), 1):
        if not any(outcome.fault for outcome in outcomes):
            rows["recovery"][column] = "not measured"
    parts = [columns([["", *results], *rows.values()]), "In brackets: the 95% interval."]
    for name, outcomes in results.items():
        misses = [outcome for outcome in outcomes if not outcome.success]
        lines = [[it.run_id, it.fault or "no fault", shorten(it.why_not, 100)] for it in misses[:_MISSES_SHOWN]]
        more = f"\nand {len(misses) - len(lines)} more, which --json lists" if len(misses) > len(lines) else ""
        parts += [f"Misses of {name} ('troupeflow show ID' opens one):\n{columns(lines)}{more}"] if misses else []
    return "\n\n".join(parts)


def _cell(score: Estimate | None, form: str, otherwise: str) -> str:
    if score is None:
        return otherwise
    value, low, high = map(form.format, (score.value, score.low, score.high))
    return f"{value} of {score.count} ({low} to {high})" if "%" in form else f"{value} ({low} to {high})"
