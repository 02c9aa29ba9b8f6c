"""Briefs each role of a research job: its own instructions, and the passages or the overview that it needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from pydantic import TypeAdapter

from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.briefing import Opening
from troupeflow.nodes.extractive.product_names import top_paths
from troupeflow.nodes.prompts import section, text_of
from troupeflow.nodes.research.first_search import Search, first_search
from troupeflow.nodes.research.instructions import (
    BRIEFED,
    CITING,
    CLOSING,
    LAST,
    PLAN_IN_CHINESE,
    PLANNING,
    QUERIES,
    REMINDER,
    REPLY_IN_CHINESE,
    SEARCHING,
    WRITING,
)
from troupeflow.nodes.research.queries import Query, queries_for, things_compared
from troupeflow.state.content import content_with
from troupeflow.state.messages import load_message
from troupeflow.state.sources import Source
from troupeflow.state.values import as_data
from troupeflow.tools.documents.terms import is_chinese
from troupeflow.tools.search.folder import FolderSearch
from troupeflow.tools.search.web import WebSearch

_QUERY_LIST = TypeAdapter(list[Query])
# Japanese has Han characters too, and so has an English question on a Chinese product.
_OTHER_LANGUAGE = re.compile(
    r"(?i)[\u3041-\u30fa\uac00-\ud7af]|in English"
    r"|^(?:wh[aoeiy]\w*|how|is|are|do|does|can|compare|tell|explain|describe|list|(?:analy|summari)[sz]e) "
)


@dataclass(frozen=True)
class Role:
    """One that searches nothing, and is told nothing more."""

    searches: Sequence[Search] = ()

    async def __call__(self, step: Step, messages: list[BaseMessage]) -> Opening:
        if step.decided(BRIEFED) is None:
            if step.trace.calls:
                # It began under a version with no briefing, and its recorded replies answer the prompt that it had.
                return Opening([load_message(message) for message in step.trace.messages[: len(messages)]])
            overview = await self.overview()
            if lines := self.closing(step):
                step.decide(CLOSING, lines)
            step.decide(BRIEFED, overview)
        return await self.opening(step, messages)

    async def overview(self) -> str:
        return ""

    def closing(self, step: Step) -> list[str]:
        return []

    async def opening(self, step: Step, messages: list[BaseMessage]) -> Opening:
        return Opening(messages)


@dataclass(frozen=True)
class Planner(Role):
    instructions: str = ""

    async def overview(self) -> str:
        """The planner reads the tools' descriptions too, and a folder's usually says this already."""
        folders = [search for search in self.searches if isinstance(search, FolderSearch)]
        told = [(await folder.aoverview(), folder.description) for folder in folders]
        return "\n".join(overview for overview, description in told if overview not in description)

    def closing(self, step: Step) -> list[str]:
        goal = _goal(step)
        # "竞品对比" is otherwise taken for a comparison with other products.
        things = things_compared(goal, top_paths(self.searches)) if "竞品" in goal else []
        lines = [section("compare", ", ".join(things))] if len(things) > 1 else []
        return lines + [PLAN_IN_CHINESE] * (self.instructions == PLANNING and _wants_chinese(goal))

    async def opening(self, step: Step, messages: list[BaseMessage]) -> Opening:
        overview = step.decided(BRIEFED)
        shown = [section("documents", overview)] if overview else []
        return Opening(_extended(messages, [self.instructions], [*shown, *(step.decided(CLOSING) or ())]))


@dataclass(frozen=True)
class Writer(Role):
    """Writes the report. With `has_tools` it may search on."""

    has_tools: bool = False

    def goal(self, step: Step) -> str:
        return _goal(step)

    def closing(self, step: Step) -> list[str]:
        return [REPLY_IN_CHINESE] * _wants_chinese(self.goal(step))

    async def opening(self, step: Step, messages: list[BaseMessage]) -> Opening:
        queries = queries_for(self.goal(step), (), top_paths(self.searches))
        return await self._searched(step, messages, [CITING, WRITING], queries)

    async def _searched(
        self, step: Step, messages: list[BaseMessage], rules: list[str], queries: list[Query]
    ) -> Opening:
        queries = _as_first_made(step, queries)
        # A web search costs money, so it is not made for a step that goes on from what others found.
        searches = [each for each in self.searches if not (step.given.source_ids and isinstance(each, WebSearch))]
        results = await first_search(step, searches, queries, _wants_chinese(self.goal(step)))
        found = list(dict.fromkeys(name for _, result in results for name in result["source_ids"]))
        misses = [({"query": query}, result) for query, result in results if _counts_against(step, result)]
        rules = [*rules, SEARCHING] if self.has_tools and results else rules
        shown = [*_sections(step, results, messages[-1].text), *[REMINDER] * bool(found)]
        shown += step.decided(CLOSING) or ()
        return Opening(_extended(messages, rules, shown), found, () if found or step.given.source_ids else misses)


@dataclass(frozen=True)
class Worker(Writer):
    """Does a plan's step, and writes the report if that is the plan's only last step."""

    def goal(self, step: Step) -> str:
        assert step.parent is not None
        return _goal(step.parent)

    async def opening(self, step: Step, messages: list[BaseMessage]) -> Opening:
        goal, documents = self.goal(step), top_paths(self.searches)
        own = queries_for(step.task or "", things_compared(goal, documents), documents)
        if not _ends_the_plan(step):
            return await self._searched(step, messages, [CITING], own)
        # "Write the report" is no query.
        queries = queries_for(goal, (), documents) + ([] if step.given.source_ids else own)
        return await self._searched(step, messages, [CITING, WRITING, LAST], queries)


def _goal(step: Step) -> str:
    """What the job was asked. A pattern's own step has results as its input, so its pattern knows."""
    job = step.parent if step.parent and step.name.startswith("@") else step
    return job.task or text_of(job.given.data)


def _as_first_made(step: Step, queries: list[Query]) -> list[Query]:
    """A later release may read the task in another way, and a resumed step must have the prompt that it had."""
    if step.decided(QUERIES) is None:
        step.decide(QUERIES, as_data(queries))
    return _QUERY_LIST.validate_python(step.decided(QUERIES))


def _wants_chinese(goal: str) -> bool:
    return is_chinese(goal) and not _OTHER_LANGUAGE.search(goal)


def _plans(step: Step) -> list[Record]:
    return step.parent.trace.plan_events if step.parent else []


def _ends_the_plan(step: Step) -> bool:
    steps = _plans(step)[-1]["plan"]["steps"]
    return {each["id"] for each in steps} - {name for each in steps for name in each["needs"]} == {step.name}


def _counts_against(step: Step, result: Record) -> bool:
    """An empty search is worth one repair of the plan. After that, "not found" is the answer."""
    return bool(result["error"]) or not any(event["type"] == "plan_revised" for event in _plans(step))


def _sections(step: Step, results: list[tuple[str, Record]], said: str) -> list[str]:
    sections: list[str] = []
    for query, result in results:
        passages = [str(Source(**step.journal.ledger.sources[name])) for name in result["source_ids"]]
        new = [passage for passage in passages if not any(passage in text for text in (said, *sections))]
        if result["error"]:
            sections.append(section("search", f"Not searched. {result['value']}", query))
        elif new or not passages:
            sections.append(section("search", "\n\n".join(new) or "Searched, and nothing was found.", query))
    return sections


def _extended(messages: list[BaseMessage], rules: list[str], sections: list[str]) -> list[BaseMessage]:
    *earlier, request = messages
    system = earlier.pop(0).text if isinstance(messages[0], SystemMessage) else ""
    text = "\n\n".join([request.text, *sections])
    attachments = [] if isinstance(request.content, str) else request.content[1:]
    return [
        SystemMessage("\n".join([*rules, "", system]).strip()),
        *earlier,
        HumanMessage(content_with(text, attachments)),
    ]
