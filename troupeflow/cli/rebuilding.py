"""Builds a stored run's workflow again."""

import contextlib
import os
from collections.abc import Iterator

from pydantic import ValidationError

from troupeflow.cli.flows import Recipe
from troupeflow.cli.terminal import say
from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.store import Head
from troupeflow.state.errors import UsageError


def recipe_of(head: Head, *, flow: str | None = None, docs: str | None = None, model: str | None = None) -> Recipe:
    """The stored recipe, with the options given now in place of its own."""
    try:
        stored = Recipe.model_validate(head.recipe)
    except ValidationError:
        if flow is None:
            remedy = "Name its workflow with --flow app.py:flow."
            raise UsageError(f"run '{head.run_id}' was not made on the command line", remedy) from None
        return Recipe.of(flow, docs=docs, model=model)
    if flow is not None:
        docs = docs or (stored.docs if stored.flow else None)
        return Recipe.of(flow, docs=docs, model=model or stored.model, embeddings=stored.embeddings if docs else None)
    if model and not stored.flow and not stored.model:
        raise UsageError(f"run '{head.run_id}' was planned without a model", "Leave out --model, or start a new run.")
    options = stored.model_dump(exclude={"directory"})
    options.update(docs=docs or stored.docs, model=model or stored.model)
    return Recipe.of(**options).model_copy(update={"directory": stored.directory})


@contextlib.contextmanager
def rebuilt(head: Head, recipe: Recipe) -> Iterator[Workflow]:
    """The run's workflow. A user's own is used from the folder where the run began."""
    if recipe.flow is None:
        yield recipe.build()
        return
    if not os.path.isdir(recipe.directory):
        remedy = "Name its workflow's new place with --flow app.py:flow."
        raise UsageError(f"run '{head.run_id}' was started in {recipe.directory}, which is gone", remedy)
    say(f"Loading {recipe.flow} in {recipe.directory}")
    with contextlib.chdir(recipe.directory):
        flow = recipe.build()
        if flow.name != head.workflow:
            cause = f"run '{head.run_id}' belongs to a workflow called '{head.workflow}', and this one is '{flow.name}'"
            raise UsageError(cause, "Name the right one with --flow.")
        yield flow
