"""Every pattern, over HTTP, against a server that keeps each provider's rules."""

import pytest

from tests.support.model_server import ModelServer
from tests.support.pattern_table import FINDING, PATTERNS, TASK, cooperate
from tests.support.provider_rules import PROVIDERS

# The default tests take every third pair, which still covers each pattern and each provider.
PAIRS = [
    pytest.param(pattern, provider, marks=[pytest.mark.slow] * bool((row + column) % 3))
    for row, pattern in enumerate(PATTERNS)
    for column, provider in enumerate(PROVIDERS)
]


@pytest.mark.parametrize(("pattern", "provider"), PAIRS)
@pytest.mark.sampled
def test_each_pattern_works_with_each_provider(pattern, provider, monkeypatch):
    with ModelServer(cooperate, provider, key="the-right-key") as server:
        for variable, value in server.environment.items():
            monkeypatch.setenv(variable, value)
        by_name = PATTERNS[pattern].build(None).run(TASK)
        streamed = PATTERNS[pattern].build(server.model()).start(TASK)
        tokens = [event.text for event in streamed.stream() if event.type == "token"]
    usage = by_name.usage + streamed.usage
    assert not server.refusals
    assert FINDING in str(by_name.output) and "think>" not in str(by_name.output) + "".join(tokens)
    assert streamed.output == by_name.output and tokens
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (
        len(server.requests),
        server.input_tokens,
        server.output_tokens,
    )
    assert ("plan_revised" in [event.type for event in by_name.events]) == pattern.startswith("PlanExec")
