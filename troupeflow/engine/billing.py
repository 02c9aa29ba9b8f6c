"""Puts what a function, a tool or a member graph spends on its step's bill: model calls, and whole workflows."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from troupeflow.engine.budget import BudgetSpent, Limits
from troupeflow.engine.step import Step
from troupeflow.journal.background import running_loop
from troupeflow.models.caching import is_from_cache
from troupeflow.models.prices import cost_of, tokens_in
from troupeflow.state.errors import TroupeflowError
from troupeflow.state.scoped import scoped
from troupeflow.state.usage import Usage


class Bill(BaseCallbackHandler):
    """Of one call of the user's code, which may report from any thread."""

    run_inline = raise_error = True

    def __init__(self, step: Step) -> None:
        self._step, self._loop, self._context = step, asyncio.get_running_loop(), contextvars.copy_context()
        self.meter = step.execution.meter
        self.refusal: BudgetSpent | None = None
        self.is_open = True
        self._in_flight: dict[UUID, str] = {}
        self._streamed: set[UUID] = set()
        self._reserved: list[Limits] = []

    async def reserve(self) -> None:
        """A callback cannot wait, so code that is likely to call a model waits for that call's place beforehand."""
        if meter := self.meter:
            await meter.wait_for_room()
            self._reserved.append(meter)

    def give_place_back(self) -> None:
        with contextlib.suppress(IndexError):
            self._reserved.pop().release()

    def count(self, model: str, usage: Usage) -> None:
        if not self.is_open:
            return
        if self.meter:
            self.meter.count(model, usage)
        record = partial(self._step.record, "spent", usage=dict(usage), model=model)
        if running_loop() is self._loop:
            self._context.copy().run(record)
        else:
            self._loop.call_soon_threadsafe(record, context=self._context.copy())

    def note_reply(self, message: BaseMessage) -> None:
        if self._step.execution.compiled:
            self._step.execution.reply_ids[message.text.strip()] = message.id

    @contextlib.contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except BudgetSpent as spent:
            self.refusal = spent
            raise

    def close(self) -> None:
        """What the call has left running, such as a task in the background, is no longer the step's."""
        for run_id in list(self._in_flight):
            self.on_llm_error(run_id=run_id)
        self.give_place_back()
        self.is_open, self.meter = False, None

    def on_llm_start(self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        try:
            self._reserved.pop()
        except IndexError:
            if meter := self.meter:
                with self.noting_refusal():
                    meter.take()
        self._in_flight[run_id] = (metadata or {}).get("ls_model_name") or "unknown"

    on_chat_model_start = on_llm_start

    def on_llm_new_token(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._streamed.add(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        model = (message.response_metadata.get("model_name") if message else None) or self._in_flight.get(run_id, "")
        read, written, details = tokens_in(message) if isinstance(message, AIMessage) else (None, None, None)
        usage = Usage(input_tokens=read, output_tokens=written, calls=1, cost=None)
        if message and read is not None:
            cost = cost_of(model, usage, details, message.response_metadata)
            usage = usage.model_copy(update={"cost": 0.0 if is_from_cache(message) else cost})
        # An id from a cache or a server may be that of another reply too, which this one would then replace.
        if message and (str(run_id) in (message.id or "") or run_id in self._streamed):
            self.note_reply(message)
        self.count(model, usage)
        self.on_llm_error(run_id=run_id)

    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        if self._in_flight.pop(run_id, None) and (meter := self.meter):
            meter.release()


_bill: contextvars.ContextVar[Bill | None] = contextvars.ContextVar("troupeflow_bill", default=None)
# Unlike a handler in the config, this also reaches a model that is called with callbacks of its own.
register_configure_hook(_bill, inheritable=False)


@contextlib.contextmanager
def billed_to(step: Step) -> Iterator[Bill]:
    """Raises `BudgetSpent` even if the code inside caught it, since its result is not what it would have been."""
    try:
        with scoped(_bill, bill := Bill(step)), contextlib.closing(bill):
            yield bill
    except TroupeflowError:
        if not bill.refusal:
            raise
    if bill.refusal:
        raise bill.refusal


def with_outer_run(own: Limits | None) -> Limits | None:
    """The limits of a run that starts here: its own and, inside a step, those of that step's run."""
    if (bill := _bill.get()) is None or not bill.is_open:
        return own
    bill.give_place_back()  # The run's calls would wait for it.
    return _Inside(own, bill)


def note_reply_in_outer_run(message: BaseMessage) -> None:
    """A compiled workflow inside a step streams its reply to the same caller."""
    if bill := _bill.get():
        bill.note_reply(message)


def raise_outer_refusal(limits: Limits | None) -> None:
    """The code that started this run must not go on with half a result."""
    if isinstance(limits, _Inside) and limits.bill.refusal and limits.bill.is_open:
        raise BudgetSpent(str(limits.bill.refusal))


class _Inside:
    def __init__(self, own: Limits | None, bill: Bill) -> None:
        self._own, self.bill = own, bill

    def count(self, model: str, usage: Usage) -> None:
        if self._own:
            self._own.count(model, usage)
        self.bill.count(model, usage)

    def check_time(self) -> None:
        if self._own:
            self._own.check_time()
        if outer := self.bill.meter:
            with self.bill.noting_refusal():
                outer.check_time()

    def take(self) -> None:
        with contextlib.ExitStack() as if_refused:
            if self._own:
                self._own.take()
                if_refused.callback(self._own.release)
            if outer := self.bill.meter:
                with self.bill.noting_refusal():
                    outer.take()
            if_refused.pop_all()

    def release(self) -> None:
        for limits in filter(None, (self._own, self.bill.meter)):
            limits.release()

    async def wait_for_room(self) -> None:
        with contextlib.ExitStack() as if_refused:
            if self._own:
                await self._own.wait_for_room()
                if_refused.callback(self._own.release)
            if outer := self.bill.meter:
                with self.bill.noting_refusal():
                    await outer.wait_for_room()
            if_refused.pop_all()

    @contextlib.asynccontextmanager
    async def admit(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as admitted:
            if self._own:
                await admitted.enter_async_context(self._own.admit())
            if outer := self.bill.meter:
                with self.bill.noting_refusal():
                    await admitted.enter_async_context(outer.admit())
            admitted.callback(_bill.reset, _bill.set(None))  # The call is counted through `count`, and not twice.
            yield
