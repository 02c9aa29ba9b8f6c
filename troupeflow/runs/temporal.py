"""Hands runs to workers through Temporal, which sees only their ids and workers' errors. All else is in PostgreSQL."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Self

from troupeflow.journal.store import Store
from troupeflow.runs.jobs import Job
from troupeflow.state.errors import TroupeflowError, UsageError, missing_extra
from troupeflow.state.text import shorten

try:
    from psycopg.conninfo import conninfo_to_dict
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, DescribeTaskQueueResponse
    from temporalio.client import (
        AsyncActivityCancelledError,
        Client,
        WorkflowExecutionStatus,
        WorkflowFailureError,
        WorkflowHandle,
    )
    from temporalio.common import WorkflowIDConflictPolicy
    from temporalio.envconfig import ClientConfig
    from temporalio.exceptions import CancelledError, TerminatedError
    from temporalio.service import RPCError, RPCStatusCode

    from troupeflow.journal.postgres import PostgresStore
except ImportError:
    raise missing_extra("temporal", "Handing runs to workers") from None

WORKFLOW_TYPE = "troupeflow.run"
_PATIENCE = timedelta(seconds=10)
# A frozen worker may swallow a workflow task, which then waits this long for another.
_WORKFLOW_TASK_TIMEOUT = timedelta(seconds=3)
_STAGES = (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY)


class WorkersUnreachable(TroupeflowError):
    """Temporal did not answer, or refused."""


class Workers:
    """Those of one workflow on one database. A run has at most one open Temporal workflow, named after it."""

    def __init__(self, client: Client, address: str, queue: str) -> None:
        self.client, self.address, self.queue = client, address, queue

    @classmethod
    async def connect(cls, address: str, store: Store | None, workflow: str) -> Self:
        """The namespace, TLS and API key come from Temporal's own settings, such as TEMPORAL_NAMESPACE."""
        queue = queue_name(address, store, workflow)
        try:
            settings = ClientConfig.load_client_connect_config()
            settings["target_host"] = address
            async with asyncio.timeout(_PATIENCE.total_seconds()):
                return cls(await Client.connect(**settings), address, queue)
        except (RuntimeError, ValueError, TimeoutError) as error:
            raise _unreachable(address, error) from error

    async def hand(self, job: Job, *, replace: bool = False) -> None:
        """An earlier job for the run stands, unless `replace`."""
        policies = WorkflowIDConflictPolicy
        with self._asking():
            await self.client.start_workflow(
                WORKFLOW_TYPE,
                job,
                id=self._handle(job.run_id).id,
                task_queue=self.queue,
                id_conflict_policy=policies.TERMINATE_EXISTING if replace else policies.USE_EXISTING,
                task_timeout=_WORKFLOW_TASK_TIMEOUT,
                rpc_timeout=_PATIENCE,
            )

    async def wait(self, run_id: str) -> None:
        """Until the run has ended or paused. Raises if the workers gave it up."""
        with self._asking():
            try:
                await self._handle(run_id).result()
            except WorkflowFailureError as failure:
                cause: BaseException = failure
                while cause.__cause__:
                    cause = cause.__cause__
                if not isinstance(cause, CancelledError | TerminatedError):
                    raise TroupeflowError(f"the workers gave up run '{run_id}': {cause}") from failure

    async def pause(self, run_id: str) -> None:
        """Its worker lets the steps in flight finish."""
        with self._asking(), _unless_gone():
            await self._handle(run_id).cancel(rpc_timeout=_PATIENCE)

    async def withdraw(self, run_id: str) -> bool:
        """End the run's job, which makes its worker cancel it. Says whether there was one."""
        with self._asking(), _unless_gone():
            await self._handle(run_id).terminate(reason="The run was cancelled.", rpc_timeout=_PATIENCE)
            return True
        return False

    async def is_withdrawn(self, run_id: str) -> bool:
        with self._asking():
            latest = await self._handle(run_id).describe(rpc_timeout=_PATIENCE)
        return latest.status == WorkflowExecutionStatus.TERMINATED

    async def is_pausing(self, run_id: str) -> bool:
        """It is known here at once, and to the job's heartbeats only after a worker has passed it on."""
        with self._asking(), _unless_gone():
            latest = await self._handle(run_id).describe(rpc_timeout=_PATIENCE)
            return latest.raw_description.workflow_extended_info.cancel_requested
        return False

    async def was_stopped(self, run_id: str) -> bool:
        """Whether a pause or a cancel ended the run's last job before its worker could obey."""
        with self._asking(), _unless_gone():
            latest = await self._handle(run_id).describe(rpc_timeout=_PATIENCE)
            return latest.status in (WorkflowExecutionStatus.CANCELED, WorkflowExecutionStatus.TERMINATED)
        return False

    async def is_awaited(self, task_token: bytes) -> bool:
        """Whether Temporal still counts on this attempt at a job."""
        with self._asking(), _unless_gone(), contextlib.suppress(AsyncActivityCancelledError):
            await self.client.get_async_activity_handle(task_token=task_token).heartbeat(rpc_timeout=_PATIENCE)
            return True
        return False

    async def backlog(self) -> int:
        """About how many runs wait for a worker."""
        stages = await asyncio.gather(*map(self._describe, _STAGES))
        return sum(stage.stats.approximate_backlog_count for stage in stages)

    async def warn_if_absent(self) -> None:
        if not (await self._describe(_STAGES[0])).pollers:
            logging.getLogger("troupeflow").warning(
                "No worker takes runs from '%s' yet. They wait until `troupeflow worker` starts one.",
                self.queue,
            )

    async def _describe(self, stage: "TaskQueueType.ValueType") -> DescribeTaskQueueResponse:
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=self.queue),
            task_queue_type=stage,
            report_stats=True,
        )
        with self._asking():
            return await self.client.workflow_service.describe_task_queue(request, timeout=_PATIENCE)

    def _handle(self, run_id: str) -> WorkflowHandle[Any, Any]:
        return self.client.get_workflow_handle(f"{self.queue}/{run_id}")

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            raise _unreachable(self.address, error) from error


def queue_name(address: object, store: Store | None, workflow: str) -> str:
    """Refuses settings that cannot work. It holds the database's name, as each machine may call its host otherwise."""
    if not isinstance(address, str) or not address.rpartition(":")[2].isdigit() or "://" in address:
        raise UsageError(f"{address!r} is not a Temporal server's address", "Give HOST:PORT, as in localhost:7233.")
    if not isinstance(store, PostgresStore):
        raise UsageError("workers share their runs through PostgreSQL", "Give a postgresql:// URL as the checkpointer.")
    return f"troupeflow/{conninfo_to_dict(store._url).get('dbname', '')}/{workflow}"


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


def _unreachable(address: str, error: Exception) -> WorkersUnreachable:
    cause = shorten(str(error) or "it did not answer", 200)
    return WorkersUnreachable(f"cannot use Temporal at {address}: {cause}", "Check the address, and that it is up.")
