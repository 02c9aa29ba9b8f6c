"""Warns when a model is sent the `None` of a function that has most likely forgotten its `return`."""

import ast
import inspect
import re
import textwrap
import warnings
from typing import Any

from troupeflow.engine.step import Step
from troupeflow.state import paths

_ALLOWS_NONE = re.compile(r"None|Optional|Any|object")
_ENDS_ON_PURPOSE = (ast.Return, ast.Lambda, ast.Raise, ast.Assert)


def warn_if_forgotten(step: Step) -> None:
    """For a step that is about to put its input into a prompt."""
    if not step.execution.gave_none or "input" not in step.shown:
        return
    given = [step.given, *(step.given.parts or {}).values()]
    sources = [read for it in given if it.data is None for read in it.reads]
    for path, fn in step.execution.gave_none.items() if sources else ():
        if any(paths.is_within(path, source) for source in sources) and not _means_none(fn):
            warnings.warn(
                f"step '{path}' returned nothing, so '{step.path}' is sent the text 'null' as its input. "
                "Return a value. If you mean None, annotate the function with `-> None`.",
                stacklevel=1,
            )


def _means_none(fn: Any) -> bool:
    """Its annotation says. With none, it has a `return`, or is a guard that only raises."""
    if not inspect.isfunction(fn := inspect.unwrap(getattr(fn, "__func__", fn))):
        return True
    if (annotation := fn.__annotations__.get("return", ...)) in (str, "str", dict, "dict", list, "list"):
        return False
    try:
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(fn))))
    except (OSError, SyntaxError):  # It was typed at a prompt, or is a lambda in a longer line.
        return annotation is not ... or fn.__name__ == "<lambda>"
    return bool(_ALLOWS_NONE.search(str(annotation))) or any(isinstance(it, _ENDS_ON_PURPOSE) for it in nodes)
