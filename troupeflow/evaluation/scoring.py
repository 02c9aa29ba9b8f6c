"""`evaluate`: workflows on cases, with a scorer of the user's own."""

import asyncio
import inspect
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from troupeflow.engine import user_code
from troupeflow.evaluation.scores import mean
from troupeflow.evaluation.suite import json_lines
from troupeflow.evaluation.trials import met_an_outage, outage_passed_over
from troupeflow.graphs.options import whole_number
from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.background import blocking
from troupeflow.journal.opening import Checkpointer
from troupeflow.models.objects import read_json
from troupeflow.runs.batch import refuse_a_table, run_batch
from troupeflow.runs.run import Run
from troupeflow.state.errors import UsageError
from troupeflow.state.text import shorten
from troupeflow.state.usage import Budget, Usage
from troupeflow.state.values import as_data, gist_of

Case = dict[str, Any]
Scorer = Workflow | Callable[..., Any]
Flows = Workflow | Iterable[Workflow] | Mapping[str, Workflow]


@dataclass(frozen=True)
class Scores:
    """One workflow's results, in the order of the cases. A run that did not finish scores 0."""

    scores: list[float]
    runs: list[Run]

    @property
    def mean(self) -> float:
        return sum(self.scores) / len(self.scores)

    @property
    def usage(self) -> Usage:
        """Of the workflow's runs, without the scorer's."""
        return sum((run.usage for run in self.runs), Usage())

    def __repr__(self) -> str:
        unfinished, estimate = sum(run.status != "done" for run in self.runs), mean(self.scores)
        spread = f" ({estimate.low:.2f} to {estimate.high:.2f})" if estimate and len(self.scores) > 1 else ""
        return f"Scores(mean {self.mean:.2f}{spread} of {len(self.scores)} cases, {unfinished} unfinished)"


def evaluate(
    flows: Flows,
    cases: Iterable[Any] | str | os.PathLike[str],
    *,
    score: Scorer,
    max_parallel: int = 4,
    checkpointer: Checkpointer = None,
    reuse: bool = False,
    budget: Budget | None = None,
    deps: Any = None,
) -> dict[str, Scores]:
    """Run each workflow on each case, and score the outputs. Gives the `Scores` by the workflows' names.

    A case is a task, or a dict with a "task" and whatever else the scorer needs; `cases` may be a JSON Lines file.
    `score` is `fn(output)`, `fn(output, case)`, or a function that takes a case's keys by name, as in
    `fn(output, expected)`. It may also be an agent, which is given the case and the output. It gives a number or a
    truth value, alone or as a field called `score`. The other keywords are those of `batch`.
    """
    named, checked = _named(flows), _checked(json_lines(Path(cases)) if isinstance(cases, str | os.PathLike) else cases)
    if not isinstance(score, Workflow) and not callable(score):
        raise UsageError(f"score={score!r} is no scorer", "Give a function of the output and the case, or an agent.")
    how = {
        "max_parallel": whole_number("max_parallel", max_parallel, 1),
        "checkpointer": checkpointer,
        "reuse": reuse,
        "budget": budget,
        "live": {"deps": deps},
    }
    scorer = score if isinstance(score, Workflow) else _of_output_and_case(score, checked)
    return {name: blocking(_scores_of(name, flow, checked, scorer, how)) for name, flow in named.items()}


async def _scores_of(name: str, flow: Workflow, cases: list[Case], score: Scorer, how: dict[str, Any]) -> Scores:
    tasks, variant = [case["task"] for case in cases], "" if name == flow.name else str(name)
    runs = await run_batch(flow, tasks, None, initial=None, progress=False, temporal=None, variant=variant, **how)
    for run in runs:
        if run.error and met_an_outage(run):
            raise run.error  # A wrong key or an outage says nothing of the workflow.
    if outages := list(filter(None, map(outage_passed_over, runs))):
        what = f"{len(outages)} of the {len(runs)} runs of '{name}' went on after an outage ({outages[0]})"
        warnings.warn(f"{what}. Their scores may be too low.", stacklevel=1)
    if not any(run.status == "done" for run in runs):
        why = runs[0].error or f"it is {runs[0].status}"
        warnings.warn(f"No run of '{name}' finished, so it scores 0. The first: {why}", stacklevel=1)
    places = asyncio.Semaphore(how["max_parallel"])

    async def scored(run: Run, case: Case) -> float:
        async with places:
            return _number(await _ask(score, gist_of(run.output), case, how["live"])) if run.status == "done" else 0.0

    return Scores(list(await asyncio.gather(*map(scored, runs, cases))), runs)


async def _ask(score: Scorer, output: Any, case: Case, live: Any) -> Any:
    if isinstance(score, Workflow):
        own = {"output_in_case": case["output"]} if "output" in case else {}
        return (await score.arun({**case, **own, "output": output}, **live)).output
    return await score(output, case)


class _WholeCase(dict[str, Any]):
    def __eq__(self, other: object) -> bool:
        """`output == expected` would be false for each case, and pass for a score of 0."""
        if not (isinstance(other, Mapping) and "task" in other):
            remedy = (
                f"Name the parameter after one of its keys ({', '.join(map(str, self))}), or look the key up in it."
            )
            raise UsageError("the scorer compares a value with the whole case", remedy)
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def _of_output_and_case(score: Callable[..., Any], cases: list[Case]) -> Callable[[Any, Case], Any]:
    """After the output, a parameter that is named after a key of the cases gets that. One other may get the case."""
    try:
        parameters = list(inspect.signature(score).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    keys = {key for case in cases for key in case} - {"case"}
    named = [it for it in parameters[1:] if it.name in keys and it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)]
    others = [it for it in parameters[1:] if it not in named and it.kind not in (it.KEYWORD_ONLY, it.VAR_KEYWORD)]
    # A default, as in `limit=80`, is not to be replaced with a case.
    whole = next((it for it in others if it.default is it.empty or it.name == "case"), None)
    if whole and whole.name == "output":
        raise UsageError("the scorer's `output` would be given the whole case", "Make `output` its first parameter.")
    for number, case in enumerate(cases, 1):
        if lacking := next((it.name for it in named if it.name not in case and it.default is it.empty), None):
            raise UsageError(f'case {number} has no "{lacking}"', "Add it, or give the scorer's parameter a default.")

    def call(output: Any, case: Case) -> Any:
        keywords = {it.name: case[it.name] for it in named if it.name in case}
        if whole and whole.kind is whole.POSITIONAL_OR_KEYWORD:
            return user_code.call(score, output, keywords=keywords | {whole.name: _WholeCase(case)})
        return user_code.call(score, output, *([_WholeCase(case)] if whole else []), keywords=keywords)

    return call


def _number(verdict: Any) -> float:
    found: Any = verdict.item() if getattr(verdict, "shape", None) == () else as_data(gist_of(verdict))
    if isinstance(found, str):
        words = {"true": 1, "yes": 1, "false": 0, "no": 0}
        found = next(iter(read_json(found)), None) or words.get(found.strip(" .\n").lower(), found.strip(" .\n"))
    found = found.get("score", found.get("passed")) if isinstance(found, dict) else found
    try:
        if math.isfinite(number := float(found)):
            return number
    except (TypeError, ValueError):
        pass
    remedy = "Return a number or a truth value. Give an agent output=float."
    raise UsageError(f"the scorer gave {shorten(repr(verdict), 80)}, which is no score", remedy)


def _named(flows: Flows) -> dict[str, Workflow]:
    listed = [flows] if isinstance(flows, Workflow) else list(flows.values() if isinstance(flows, Mapping) else flows)
    if not listed or not all(isinstance(flow, Workflow) for flow in listed):
        raise UsageError("evaluate needs workflows", "Give one, a list, or {name: workflow}.")
    named = dict(flows) if isinstance(flows, Mapping) else {flow.name: flow for flow in listed}
    if len(named) < len(listed):
        raise UsageError("two of the workflows have the same name", "Give {name: workflow}.")
    return named


def _checked(cases: Iterable[Any]) -> list[Case]:
    refuse_a_table(cases, "cases")
    if isinstance(cases, Mapping):
        remedy = 'Give a list, as in [{"task": …, "expected": …}].'
        if "task" in cases:
            raise UsageError("the cases are one dict", remedy)
        warnings.warn(f"The cases are a dict's keys, and its values are not used. {remedy}", stacklevel=3)
    checked = [dict(case) if isinstance(case, Mapping) else {"task": case} for case in cases]
    if lacking := next((number for number, case in enumerate(checked, 1) if "task" not in case), None):
        raise UsageError(f'case {lacking} has no "task"', 'Write each as {"task": …}, with what the scorer needs.')
    if not checked:
        raise UsageError("there are no cases", "Give at least one.")
    return checked
