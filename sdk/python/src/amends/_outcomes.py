"""What the server's replies mean for a caller."""

import time
from typing import Any

from ._definition import Caller, Definition, unrecorded
from ._process import log
from ._values import has_placeholder, is_omitted
from .api import AddReply, Receipt, StepReceipt
from .errors import AmendsError, InvalidArguments, NotCommitted, Paused, StepFailed, UnknownOutcome, Unrecorded

FINAL = ("committed", "refused", "aborted", "compensated", "partial")
ROLLED_BACK = ("refused", "aborted", "compensated")

_NOT_PROOF = (
    "If the function raised an exception, that is not proof that nothing happened. Raise Rejected, or list the exception in `failed`, "
    'where the function changed nothing; or give the tool a lookup, a read or retry="safe", so that Amends can find out.'
)


class Waiter:
    """Decides whether to go on waiting for an intent that is not yet where its caller wants it."""

    def __init__(self, pause: bool, stalled_for: float) -> None:
        self.pause = pause
        self._stalled_for = stalled_for
        self._stalled_since: float | None = None
        self._announced = ""

    def goes_on(self, reply: AddReply | Receipt) -> bool:
        if approval := reply.get("approval"):
            if not self.pause and self._announced != approval["plan_hash"]:
                self._announced = approval["plan_hash"]
                log.warning("amends: waiting. %s", words(reply))
            return not self.pause
        if not reply.get("stalled"):
            self._stalled_since = None
            return not reply.get("needs_person")
        self._stalled_since = self._stalled_since or time.monotonic()
        return not reply.get("needs_person") and time.monotonic() - self._stalled_since < self._stalled_for

    def fields(self, reply: AddReply | Receipt | None = None) -> dict[str, object]:
        """The server does not end a wait when an intent stalls, so only a wait for approval is long."""
        return {"wait": "30s", "past_approval": True} if reply and reply.get("approval") else {"wait": "2s"}


def words(reply: AddReply | Receipt) -> str:
    return reply.get("next") or reply.get("happened") or ""


def paused(reply: AddReply | Receipt, key: str) -> Paused:
    why = f" {words(reply)}\n" if reply.get("approval") else " "
    error = Paused(f"Intent {reply['id']} is paused.{why}Run the block again with the key {key!r} to go on.")
    error.intent, error.key, error.approval = reply["id"], key, reply.get("approval")
    return error


def not_committed(reply: AddReply | Receipt) -> AmendsError:
    """Only a state that the server gave as such is called rolled back."""
    state = reply["state"]
    if state == "unknown":
        return UnknownOutcome(f"The outcome of intent {reply['id']} is not known. {words(reply)}\n{_NOT_PROOF}")
    how = "was rolled back" if state in ROLLED_BACK else f"has not committed, and is {state}"
    return NotCommitted(f"Intent {reply['id']} {how}. {words(reply)}")


def step_error(step: StepReceipt, reply: AddReply | Receipt) -> AmendsError:
    """For a step that gives its caller no result."""
    if step["state"] == "unknown":
        return UnknownOutcome(f"The outcome of {step['op']} is not known. {words(reply)}\n{_NOT_PROOF}")
    why = step.get("refusal") or step.get("error") or step.get("skipped") or reply.get("cause")
    if step["state"] not in ("failed", "refused") or why is None:
        return not_committed(reply)
    return failed(step["op"], why, reply)


def failed(op: str, why: Any, reply: AddReply | Receipt) -> AmendsError:
    said = words(reply)
    message = f"{op} did not apply. {said}" if why["message"].rstrip(".") in said else f"{op} did not apply: {why['message']}. {said}"
    if why["code"] == "schema":
        return InvalidArguments(message)
    error = StepFailed(message)
    error.failure = why
    return error


def result(op: str, tool: Definition | None, caller: Caller, step: StepReceipt | None) -> Any:
    """Returns an applied step's result, the same whether it ran here or is replayed, and never a stand-in."""
    value = caller.report.get("result") if caller.report else step and step.get("result")
    if tool and (lost := unrecorded(op, value)):
        raise lost
    if not caller.report and (is_omitted(value) or (tool and has_placeholder(value))):
        raise Unrecorded(f"{op} has applied, but its result is secret or too large, so the ledger does not give it. Do not call it again.")
    return tool.result.load_or_keep(value) if tool else value
