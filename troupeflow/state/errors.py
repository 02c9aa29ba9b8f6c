"""Every error names its step, its cause, its remedy and the layer at fault."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from troupeflow.state.secrets import redact
from troupeflow.state.text import well_formed

Layer = Literal["model", "agent", "orchestration", "processing"]


class Fault(BaseModel, frozen=True):
    """An error as data, as events and stored runs hold it."""

    type: str
    cause: str
    remedy: str = ""
    step: str | None = None
    layer: Layer = "orchestration"
    fatal: bool = False
    passing: bool = False

    def __str__(self) -> str:
        where = f"step '{self.step}': " if self.step else ""
        if not self.remedy:
            return where + self.cause
        return f"{where}{self.cause.rstrip('.。')}. {self.remedy}"

    def error(self) -> "TroupeflowError":
        kinds: list[type[TroupeflowError]] = [*TroupeflowError.__subclasses__(), *StepError.__subclasses__(), PlanError]
        kind = next((kind for kind in kinds if kind.__name__ == self.type and kind.__module__ == __name__), StepError)
        return kind(self.cause, self.remedy, step=self.step, layer=self.layer, fatal=self.fatal, passing=self.passing)


class TroupeflowError(Exception):
    """The base class of all errors. `cause` says what went wrong, `remedy` what to do, and `step` where.

    An error with `passing=True` is temporary, so a retry waits (`retry_after` seconds, if the service said) and goes
    on. A `fatal` one, such as a wrong key, is neither retried nor replanned.
    """

    layer: Layer = "orchestration"

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        step: str | None = None,
        layer: Layer | None = None,
        passing: bool = False,
        fatal: bool = False,
        retry_after: float | None = None,
    ) -> None:
        self.cause = redact(well_formed(cause))
        self.remedy = redact(well_formed(remedy))
        super().__init__(self.cause)
        self.step = step
        self.layer = layer or self.layer
        self.passing = passing
        self.fatal = fatal
        self.retry_after = retry_after

    def fault(self) -> Fault:
        """The error as plain data, which a run can store."""
        return Fault(
            type=type(self).__name__,
            cause=self.cause,
            remedy=self.remedy,
            step=self.step,
            layer=self.layer,
            fatal=self.fatal,
            passing=self.passing,
        )

    def __str__(self) -> str:
        return str(self.fault())


class UsageError(TroupeflowError, ValueError):
    """An argument, an answer or a setting that cannot work."""


class ModelError(TroupeflowError):
    """A model could not be reached, or refused the request."""

    layer: Layer = "model"


class OutputError(TroupeflowError):
    """A reply could not be read as what was asked for. `reply` holds it, in the process that got it."""

    layer: Layer = "agent"
    reply: Any = None


class PlanError(OutputError):
    """A plan cannot be run, or could not be repaired."""

    layer: Layer = "processing"


class StepError(TroupeflowError):
    """A step raised, failed its check, ran out of time, was rejected or found nothing."""

    layer: Layer = "agent"


class CheckFailed(StepError):
    rejected_text = ""


class StepTimeout(StepError):
    pass


class Rejected(StepError):
    pass


class NothingFound(StepError):
    pass


class Unworkable(StepError):
    """A fault of the program itself. Inside a tool it fails the step, since no model can mend it."""


class WritesClash(StepError):
    """Two steps side by side wrote one key. Going on without either would let their speed decide the state."""

    layer: Layer = "orchestration"


class StoreError(TroupeflowError):
    """The checkpointer cannot be opened, read or written."""


class RunNotFound(TroupeflowError, LookupError):
    """No stored run has this id."""


class RunBusy(TroupeflowError):
    """The run is already running, in this process or another, or its conversation has an unfinished turn."""


class RunFailed(TroupeflowError):
    """A run failed for good. `run` holds all that finished, and can be resumed or forked."""

    run: Any = None


def error_of(fault: Fault, raised: object) -> TroupeflowError:
    """`raised` if it is that fault, since it has the traceback."""
    return raised if isinstance(raised, TroupeflowError) and raised.fault() == fault else fault.error()


def faults_of(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's `errors()` in one line."""
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in list(errors)[:10])


def schema_faults(schema: Mapping[str, Any], data: Any) -> str:
    """What keeps `data` from meeting a JSON Schema, in the same form. No reference outside the schema is fetched."""
    from jsonschema.validators import validator_for
    from referencing import Registry

    errors = validator_for(schema)(schema, registry=Registry()).iter_errors(data)
    return faults_of({"loc": error.absolute_path, "msg": error.message} for error in errors)


def missing_extra(extra: str, purpose: str) -> UsageError:
    return UsageError(
        f"{purpose} needs the '{extra}' extra",
        f'In a clone of troupeflow, run: pip install ".[{extra}]"',
        fatal=True,
    )
