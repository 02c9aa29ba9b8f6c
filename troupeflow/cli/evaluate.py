"""`troupeflow eval`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from troupeflow.cli import options
from troupeflow.cli.options import DEFAULT_CHECKPOINTER, Mode
from troupeflow.cli.run import budget_of
from troupeflow.cli.terminal import print_json, print_text, prints_aside, say

if TYPE_CHECKING:
    from troupeflow.cli.flows import Recipe
    from troupeflow.evaluation.trials import Contender


def evaluate(
    suite: Annotated[str, Argument(metavar="SUITE.jsonl", help='Lines of {"task", "folder", "facts"}.')],
    model: options.ModelOption = None,
    modes: Annotated[
        list[Mode] | None,
        Option("--mode", metavar="MODE", case_sensitive=False, help="As for 'run'. Repeat it to compare patterns."),
    ] = None,
    flows: Annotated[
        list[str] | None,
        Option(
            "--flow", metavar="app.py:flow", help="Your workflow, or a function of `docs` that makes it. Repeatable."
        ),
    ] = None,
    no_faults: Annotated[bool, Option("--no-faults", help="Do not measure recovery, which doubles the runs.")] = False,
    label: Annotated[str, Option("--label", metavar="NAME", help="Runs of the same label are not repeated.")] = "eval",
    parallel: Annotated[int, Option("--parallel", metavar="N", min=1, help="How many runs at once.")] = 4,
    as_json: Annotated[bool, Option("--json", help="Print the scores and each run's outcome as JSON.")] = False,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
    max_tokens: options.MaxTokensOption = None,
    max_calls: options.MaxCallsOption = None,
    max_cost: options.MaxCostOption = None,
    max_seconds: options.MaxSecondsOption = None,
) -> None:
    """Measure success, recovery and cost on a suite of tasks.

    The same command goes on where it stopped. Limits hold for each run.
    """
    from pathlib import Path

    from troupeflow.cli.flows import Recipe
    from troupeflow.cli.importing import ImportsByFolder
    from troupeflow.cli.kept_runs import store_to_write
    from troupeflow.cli.score_sheet import sheet_data, sheet_text
    from troupeflow.evaluation.suite import read_suite
    from troupeflow.evaluation.trials import run_trials, trials_of
    from troupeflow.journal.background import blocking
    from troupeflow.views.progress import batch_bar
    from troupeflow.views.wording import counted

    cases, budget = read_suite(Path(suite).expanduser()), budget_of(max_tokens, max_calls, max_cost, max_seconds)
    wanted: list[Mode | None] = [*dict.fromkeys(modes or ())] if modes or flows else [None]
    recipes = [Recipe.of(docs=cases[0].folder, model=None if it is Mode.quote else model, mode=it) for it in wanted]
    recipes += [Recipe.of(flow, model=model) for flow in dict.fromkeys(flows or ())]
    imports, contenders = ImportsByFolder([recipe.flow for recipe in recipes]), []
    for recipe in recipes:
        imports.turn_to(recipe.flow)
        contenders.append(_contender(recipe, cases[0].folder))
    store, results = store_to_write(checkpointer), {}
    for recipe, contender in zip(recipes, contenders, strict=True):
        imports.turn_to(recipe.flow)
        trials = trials_of(cases, faults=contender.replans and not no_faults, searches=contender.searches)
        say(f"{contender.name}: {counted(len(trials), 'run')}")
        with prints_aside(), batch_bar(len(trials)) as advance:
            how: dict[str, Any] = {"label": label, "budget": budget, "parallel": parallel, "advance": advance}
            results[contender.name] = blocking(run_trials(contender, trials, store, **how))
        if count := sum(bool(outcome.outage) for outcome in results[contender.name]):
            say(f"warning: an outage may be why {counted(count, 'run')} missed. A new --label runs all tasks again.")
    if as_json:
        print_json(sheet_data(results), indent=2)
    else:
        print_text(sheet_text(results))


def _contender(recipe: "Recipe", a_folder: str) -> "Contender":
    """Built once here, so that one which cannot work is found before any other is paid for."""
    from troupeflow.cli.flows import takes_docs
    from troupeflow.evaluation.trials import Contender
    from troupeflow.tools.search.folder import search_folder

    recipe.build(search_folder(a_folder))
    recipe.check_model()
    searches = recipe.flow is None or takes_docs(recipe.flow)
    if not searches:
        say(f"warning: {recipe.flow} is no function of `docs`, so it is given neither the folders nor any fault.")
    return Contender(
        name=recipe.flow or str(recipe.mode),
        build=recipe.build,
        recipe=lambda case: recipe.model_dump(mode="json") | {"docs": case.folder if searches else None},
        replans=searches and recipe.mode not in (Mode.direct, Mode.react, Mode.rewoo),
        searches=searches,
    )
