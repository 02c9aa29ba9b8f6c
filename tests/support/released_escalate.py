"""The example of a custom pattern in the first release's docs. It must always run as it stands here."""

from troupeflow import Function, Workflow
from troupeflow.graphs.wiring import END, START
from troupeflow.nodes.wrapper import run_child


class Escalate(Workflow):
    kind = "escalate"

    def __init__(self, cheap, dear, *, enough, **options):
        super().__init__(**options)
        self.enlist(cheap, "cheap")
        self.enlist(dear, "dear")
        self.enough = enough

    def wire(self, graph):
        async def cheap(step):
            step.carry = await run_child(step, "cheap")

        async def dear(step):
            step.carry = await run_child(step, "dear", final=True)

        graph.node("cheap", cheap, runs="cheap")
        graph.node("dear", dear, runs="dear")
        graph.edge(START, "cheap")
        graph.branch("cheap", lambda step: "yes" if self.enough(step.carry.value) else "no", {"yes": END, "no": "dear"})
        graph.edge("dear", END)

    def settings(self):
        return (self.enough,)  # what a fork compares, to tell whether the pattern has changed


run = Escalate(Function(str.strip), Function(str.upper), enough=str.isupper).start("hello").step()
assert run.next == ["dear"] and run.resume().output == "HELLO"
