"""Deep research in a folder: python examples/deep_research.py examples/docs "Should we move to Larkspur?"

It asks what you mean, researches topics in parallel, looks for gaps, writes sections, and takes follow-ups.
"""

import operator
import sys
from typing import Annotated

from langgraph.types import interrupt

from troupeflow import Agent, Answer, Context, Function, Loop, Map, Router, Sequential, WorkflowState, search_folder


class Research(WorkflowState):
    brief: str
    notes: Annotated[list[str], operator.add]


def clarify(question: str, context: Context) -> str:
    return f"{context.workspace.task}\nAsked: {question}\nThe user said: {interrupt(question)}"


def deep_research(docs):
    asker = Agent("asker", "Ask the one question that would best clarify the task.")
    planner = Agent("planner", "List up to four topics to research.", output=list[str])
    researcher = Agent(
        "researcher",
        "Research this topic, with sources.",
        tools=[docs],
        reads="brief",
        output=list[str],
        writes="notes",
    )
    critic = Agent(
        "critic", "List topics that the notes lack.", reads=["brief", "notes"], output=list[str], sees="task"
    )
    dig = Loop(Sequential([Map(researcher), critic]), until=lambda gaps: not gaps, max_rounds=3, out_of_rounds="keep")
    outline = Agent("outline", "List the report's headings.", reads=["brief", "notes"], output=list[str], sees="task")
    writer = Agent("writer", "Write the section under this heading. Keep the source marks.", reads=["brief", "notes"])
    report = Sequential([asker, Function(clarify, writes="brief"), planner, dig, outline, Map(writer), "\n\n".join])
    follow_up = Agent("follow_up", "Answer from the notes, or search. Cite sources.", tools=[docs], reads="notes")

    def choose(_task: str, context: Context) -> str:
        return "follow_up" if context.state["notes"] else "report"

    return Router({"report": report, "follow_up": follow_up}, choose=choose, state=Research)


if __name__ == "__main__":
    run = deep_research(search_folder(sys.argv[1])).run(sys.argv[2])
    [question] = run.pending
    print(run.resume({question.id: Answer(input(f"{question.value} "))}).report())
    while task := input("Follow up, or press Enter to end: "):
        run = run.follow_up(task)
        print(run.report())
