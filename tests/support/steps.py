"""Small members that note their calls, and ways to read a run."""

from troupeflow import Function
from troupeflow.testing import FunctionModel


def noted(name, calls, fn=None, **options):
    """A function step that adds its name to `calls`, and by default gives `name(input)`."""

    async def step(value):
        calls.append(name)
        return fn(value) if fn else f"{name}({value})"

    return Function(step, name=name, **options)


def fails(message="boom"):
    def raising(value):
        raise RuntimeError(message)

    return raising


def fails_at_first(times=1, then="ok"):
    left = [times]

    def flaky(value):
        left[0] -= 1
        if left[0] >= 0:
            raise RuntimeError("not yet")
        return then

    return flaky


def says(text):
    return FunctionModel(lambda messages: text)


def prompt_of(messages):
    return "\n".join(message.text for message in messages)


def step_task(messages):
    return prompt_of(messages).partition("<your_step>\n")[2].partition("\n</your_step>")[0]


def steps_with(run, kind):
    return [event.step for event in run.events if event.type == kind]


def calls(*steps):
    """A ReWOO plan from `(tool, arguments)` pairs."""
    return {"steps": [{"id": f"E{n}", "tool": tool, "args": args} for n, (tool, args) in enumerate(steps, 1)]}


def plan(*steps, **more):
    """`plan("a", "b<a", "c<a,b")`: each step's task is `do ID`."""
    parts = [step.partition("<") for step in steps]
    return {"steps": [{"id": a, "task": f"do {a}", "needs": b.split(",") if b else []} for a, _, b in parts], **more}
