"""The step wrapper. Every member of every pattern runs through it.

It alone does the memo, approval, budgets, time-outs, checks, retries and events. Unless `recall` knows the result, an
attempt is `start`, the member's work under `limited`, and `finish`; `recover` decides what follows an error.
A compiled graph has no node around its outermost pattern, so there these phases are nodes themselves.
"""

import asyncio
import warnings
from collections.abc import Awaitable, Iterator
from typing import Any, TypeVar

from troupeflow.engine import (
    approval,
    checks,
    definitions,
    lost_results,
    memo,
    outages,
    reads,
    received,
    tracing,
    undo,
    updates,
    user_code,
)
from troupeflow.engine.backoff import LONGEST_RETRY_AFTER, wait_before_retry
from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.context import StepWorkspace
from troupeflow.engine.execution import NOT_FAILURES
from troupeflow.engine.step import TRANSFER, Progress, Result, Step
from troupeflow.journal.ledger import NOTHING
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.errors import (
    CheckFailed,
    Fault,
    ModelError,
    OutputError,
    Rejected,
    StepTimeout,
    TroupeflowError,
    UsageError,
)
from troupeflow.state.questions import Edit, Reject
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text, fingerprint

T = TypeVar("T")


async def execute(step: Step) -> Result:
    async with tracing.StepSpan(step) as span:
        span.result = await _attempts(step, span)
        return span.result


async def _attempts(step: Step, span: tracing.StepSpan) -> Result:
    async def attempt() -> Result:
        return await finish(step, await limited(step, _work(step)))

    try:
        while True:
            try:
                await prepare(step)
                if known := await recall(step):
                    return known
                await start(step)
                return await span.around(attempt)
            except Exception as error:
                await recover(step, error)
    except asyncio.CancelledError:
        undo.cancel_open(step.execution, [step.path, *step.journal.ledger.below(step.path)])
        raise


async def prepare(step: Step) -> None:
    step.progress = Progress(step.offered)
    step.given, step.key = step.offered, ""
    if step.member.rules.input:
        _raise_known_failure(step)
        step.given = await _chosen_input(step)
    step.key = fingerprint(
        [step.given.data, step.task, step.objection, *filter(None, [step.lessons, step.only and [step.only.data]])]
    )


async def recall(step: Step) -> Result | None:
    memo.restore_earlier(step)
    _raise_known_failure(step)
    entry = memo.matching_entry(step)
    if entry and step.trace.standing == "draft":
        return await _review(step, memo.fields_of(entry))
    return memo.reuse(step, entry) if entry else None


async def start(step: Step) -> None:
    if "before" in step.member.rules.approve or approval.question_about(step, "before", step.given.data, step.path):
        answer = approval.unless_rejected(approval.ask(step, "before", step.given.data))
        if isinstance(answer, Edit):
            step.given = Result(answer["value"], step.given.reads, step.given.source_ids)
    _admit(step)
    if step.trace.entry or step.trace.key != step.key:  # It is done anew, so what it did before no longer counts.
        await undo.compensate(step.execution, [step.path])
    if not step.trace.open or step.trace.key != step.key:
        about: Record = {"kind": step.member.kind, "author": step.member.name, "task": step.own_task}
        edited = definitions.edited_instructions(step.journal.ledger.creation, step.origin)
        is_probe, masking = step.execution.probing, step.execution.masking
        about["definition"] = (
            None if is_probe else definitions.definition_of(step.member, edited, masking) | step.execution.passed
        )
        if step.member.leaf and "forked_from" in step.journal.ledger.creation:
            about["why"] = memo.why_again(step)
        step.record("step_started", key=step.key, origin=step.origin, reads=list(step.given.reads), **about)
    if step.trace.must_discard:
        await undo.discard(step.execution, step.journal.ledger.children(step.path), inside=step.path)
    step.progress = Progress(step.given)
    step.execution.abandoned.discard(step.path)


async def limited(step: Step, work: Awaitable[T]) -> T:
    """Only time in which the run was going counts, and that adds up over its pauses."""
    if (timeout := step.member.rules.timeout) is None:
        return await work
    try:
        async with asyncio.timeout(timeout - step.journal.ledger.seconds_since(step.trace.started)) as limit:
            return await work
    except TimeoutError:
        if not limit.expired():
            raise
    await undo.undo_cut_short(step.execution, step.path, timed_out=True)
    remedy = "Raise its `timeout`, or give it less to do."
    raise StepTimeout(f"it took over {timeout:g} s", remedy, passing=True)


async def finish(step: Step, value: Any) -> Result:
    result = value if isinstance(value, Result) else await _stored(step, value)
    if TRANSFER in step.progress.notes:
        return await _complete(step, memo.new_entry(step, result) | {"writes": None})
    try:
        await checks.run_check(step.member, result.data)
        if step.member.rules.writes:
            updates.check_update(step, step.member.rules.writes, result.data)
    except TroupeflowError as error:
        received.note(step, result.data)
        if isinstance(error, CheckFailed):
            error.rejected_text = shorten(as_text(result.value), 2000)
        if step.member.rules.compensate:
            await undo.undo_refused(step.execution, step.path, memo.new_entry(step, result))
        raise
    memo.drop_unused(step)
    entry = memo.new_entry(step, result)
    if "after" in step.member.rules.approve:
        step.record("entry", **entry, standing="draft")
        return await _review(step, entry)
    return await _complete(step, entry)


async def _stored(step: Step, value: Any) -> Result:
    try:
        return step.result_of(value)
    except TroupeflowError:
        # It has had its effect all the same, unless it is a generator that has raised.
        if step.member.rules.compensate and not isinstance(value, Iterator):
            entry = memo.new_entry(step, Result(None)) | {"details": {"unfinished": True}}
            await undo.undo_refused(step.execution, step.path, entry)
        raise


async def recover(step: Step, raised: Exception) -> None:
    """Return if the step is to be tried again. Otherwise record why it stops, and raise that."""
    if isinstance(raised, BudgetSpent):
        raise step.execution.pause("budget", str(raised))
    if isinstance(raised, NOT_FAILURES) or memo.matching_failure(step):
        raise raised
    error = raised if isinstance(raised, TroupeflowError) else user_code.step_error(raised)
    own = error.step is None
    error.step = step.path if own else error.step
    undo.cancel_open(step.execution, step.journal.ledger.below(step.path))
    # Calls are kept through an outage, a time-out or a provider's refusal. Those that led to a bad result are not.
    # Nor are the steps inside that did, which would only give it again.
    is_unusable = isinstance(error, UsageError) and step.member.kind == "builtin"  # Such as a judge's `None`.
    bad_result = own and (isinstance(error, CheckFailed | OutputError) or is_unusable) and not step.member.leaf
    is_outside = error.passing or error.fatal or isinstance(error, ModelError) or outages.stopped_an_agents_model(error)
    aftermath: Record = {"fresh": not is_outside, "discard": bad_result}
    goes_on = _may_retry(step, error)
    if aftermath["fresh"] or not goes_on:
        await undo.undo_tools(step.execution, step.path)
    if goes_on and own and step.member.leaf and isinstance(error, CheckFailed):
        undo.warn_of_kept_inside(step.execution, step.path)
    if goes_on:
        wait = wait_before_retry(step.trace.attempt, error)
        feedback = _feedback(error) if isinstance(error, CheckFailed) and own else ""
        attempt = step.trace.attempt + 1
        fault = error.fault().model_dump()
        step.record("step_retried", attempt=attempt, error=fault, feedback=feedback, wait=wait, **aftermath)
        await step.journal.flush()
        await asyncio.sleep(0 if step.execution.probing else wait)
        return
    memo.set_aside_unreached(step)
    usage = dict(step.journal.ledger.usage_within.get(step.path, NOTHING))
    fault = error.fault().model_dump()
    if own and step.member.leaf:
        aftermath |= {"input": step.given.data, "traceback": user_code.traceback_of(error)}
        aftermath |= {"only_the_answer": True} if isinstance(error, OutputError) else {}
    if own and outages.comes_from_outage(error):
        aftermath["outage"] = True
    worked = {"worked": calls} if (calls := undo.calls_that_worked(step.trace.calls.values())) else {}
    about: Record = {"key": step.key, "origin": step.origin, "error": fault, "usage": usage, "seen": _seen(step)}
    step.record("step_failed", **about | aftermath | worked)
    await step.journal.flush()
    raise error


async def _work(step: Step) -> Any:
    if getattr(step.member, "gives_replies", False):
        lost_results.warn_if_forgotten(step)
    try:
        return await step.member.perform(step)
    except asyncio.CancelledError:
        if step.member.leaf:
            step.execution.cut_short[step.path] = memo.new_entry(step, Result(None))
        raise


def _raise_known_failure(step: Step) -> None:
    if failure := memo.matching_failure(step):
        raise Fault(**failure["error"]).error()


def _seen(step: Step) -> dict[str, str]:
    """All that a failed step read. A failed pattern has no last state, so that is taken from the steps inside."""
    ledger = step.journal.ledger
    inside = [ledger.traces[path].entry or ledger.traces[path].failure or {} for path in ledger.below(step.path)]
    received.note_own(step, *(outcome.get("value") for outcome in inside))
    read = [each for outcome in inside for each in outcome.get("seen", ()) if each != reads.OUTER]
    return reads.observed(step, [*step.progress.seen, *read])


async def _chosen_input(step: Step) -> Result:
    async def choose() -> Any:
        assert step.member.rules.input is not None
        return Result.of(await user_code.call(step.member.rules.input, StepWorkspace(step))).data

    data = await memo.once(step, "input", choose, by=definitions.fingerprint_of(step.member.rules.input))
    step.input_seen = step.progress.seen
    read = tuple(each for each in step.input_seen if not each.startswith("#"))
    return Result(data, read, tuple(step.progress.source_ids))


def _admit(step: Step) -> None:
    if not step.member.leaf or step.inside_leaf or step.admitted:
        return
    waiting = step.journal.ledger.pending() if step.trace.open and not step.execution.compiled else []
    if step.execution.permits is None:  # Another call of the same turn may have its answer.
        waiting = [question for question in waiting if not question.get("tool")]
    if any(paths.is_within(question["step"], step.path) for question in waiting):
        raise step.execution.pause("question", approval.WAITING)  # It would use up a permit, and only wait again.
    if step.execution.meter:
        step.execution.meter.check_time()
    step.execution.take_permit(step.path)
    step.admitted = True


async def _review(step: Step, draft: Record) -> Result:
    answer = approval.ask(step, "after", draft["value"])
    if isinstance(answer, Reject):
        await undo.discard(
            step.execution, [step.path], inside=step.parent.path if step.parent else "", failing=step.path
        )
        asked = {event.get("tool") for event in step.journal.ledger.events if event["type"] == "question_asked"}
        if tools := [name for name in undo.calls_not_undone(step.execution, step.path) if name not in asked]:
            warnings.warn(
                f"'{step.path or step.member.name}' is rejected, but its call of '{tools[0]}' is not undone. If it "
                "starts again, so does that call. To guard an effect, give the tool `compensate` or `approve`.",
                stacklevel=1,
            )
    if isinstance(approval.unless_rejected(answer), Edit):
        updates.warn_of_unedited_keys(step.execution, step.path, draft)
        draft = draft | {"value": answer["value"], "details": draft["details"] | {"edited": True}}
    return await _complete(step, draft)


async def _complete(step: Step, entry: Record) -> Result:
    result = memo.complete(step, entry)
    await step.journal.flush()
    return result


def _may_retry(step: Step, error: TroupeflowError) -> bool:
    if error.fatal or step.path in step.execution.abandoned or isinstance(error, Rejected) or not step.trace.open:
        return False
    if step.trace.attempt > step.member.rules.retries or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return False
    # A model has been asked again for an unreadable reply already, and an empty search is the replanner's to mend.
    return error.passing or isinstance(error, CheckFailed) or step.member.kind not in ("agent", "builtin")


def _feedback(error: CheckFailed) -> str:
    return f"Your last answer was turned down, since {error.cause}\nIt was: {error.rejected_text}"
