"""Refuses a keyword that a class or a method does not take, and says which was meant."""

import difflib
from collections.abc import Iterable, Mapping

from troupeflow.state.errors import UsageError

# What other frameworks call our keywords.
_ELSEWHERE = dict.fromkeys(["system_prompt", "prompt", "role", "goal", "backstory"], "instructions")
_ELSEWHERE |= dict.fromkeys(["response_format", "result_type"], "output") | {"llm": "model", "context": "deps"}


class WrongArguments(UsageError, TypeError):
    pass


def refuse_unknown(
    called: str, given: Iterable[str], known: Iterable[str], meant: Mapping[str, str] = _ELSEWHERE, advice: str = ""
) -> None:
    """`advice` is added when no keyword is close."""
    names = sorted(set(known))
    for name in (name for name in given if name not in names):
        close = [meant[name]] if meant.get(name) in names else difflib.get_close_matches(name, names, 1)
        remedy = f"Write {close[0]}=." if close else f"It takes: {', '.join(names)}. {advice}".rstrip()
        raise WrongArguments(f"{called} has no keyword '{name}'", remedy)
