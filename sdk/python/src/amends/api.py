"""The types of the API's replies. generate_api.py writes this file."""

# fmt: off
from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired


class AddReply(TypedDict):
    id: str
    state: str
    number: int
    step: StepReceipt
    happened: NotRequired[str]
    next: NotRequired[str]
    needs_person: NotRequired[bool]
    cause: NotRequired[Failure]
    approval: NotRequired[Approval]
    waits_for: NotRequired[str]
    stalled: NotRequired[bool]
    task: NotRequired[Task]
    abridged: NotRequired[bool]


class Answer(TypedDict):
    rows: NotRequired[list[list[str | None]]]
    more: NotRequired[bool]
    tag: NotRequired[str]
    result: NotRequired[Any]
    error: NotRequired[str]
    sqlstate: NotRequired[str]
    detail: NotRequired[str]


class Approval(TypedDict):
    plan_hash: str
    asks: list[Ask]
    expires: str
    previews: NotRequired[list[Preview]]
    step: NotRequired[int]
    args: NotRequired[Any]
    quorums: NotRequired[list[Quorum]]
    why_not: NotRequired[str]


class Ask(TypedDict):
    step: int
    rule: str


class AttentionReply(TypedDict):
    intents: list[AttentionRow]
    total: int
    next: str


class AttentionRow(TypedDict):
    id: str
    state: str
    key: NotRequired[str]
    note: NotRequired[str]
    session: NotRequired[str]
    agent: NotRequired[str]
    requester: NotRequired[str]
    subjects: NotRequired[list[Subject]]
    plan_hash: NotRequired[str]
    steps_total: int
    step: NotRequired[int]
    op: NotRequired[str]
    args: NotRequired[Any]
    happened: str
    next: str
    resolutions: NotRequired[list[str]]
    dismissable: NotRequired[bool]
    blocks: NotRequired[list[str]]
    proposed_at: str
    expires: NotRequired[str]


class BudgetUse(TypedDict):
    name: str
    per: str
    window: NotRequired[str]
    limit: float
    used: float


class Call(TypedDict):
    op: str
    args: NotRequired[Any]
    state: NotRequired[str]
    result: NotRequired[Any]
    error: NotRequired[Failure]
    attempts: NotRequired[int]
    call_key: NotRequired[str]


class CapabilitiesReply(TypedDict):
    capabilities: list[Capability]
    undo: NotRequired[bool]
    plan_only: NotRequired[bool]


Capability = TypedDict("Capability", {
    "op": "str",
    "description": "NotRequired[str]",
    "class": "str",
    "input": "NotRequired[Any]",
    "inverse": "NotRequired[list[str]]",
    "cannot_undo": "NotRequired[str]"
})


class Change(TypedDict):
    resource: str
    before: NotRequired[Any]
    after: NotRequired[Any]
    fields: NotRequired[list[str]]


class Conflict(TypedDict):
    resource: str
    field: NotRequired[str]
    before: NotRequired[Any]
    after: NotRequired[Any]
    now: NotRequired[Any]
    by: NotRequired[str]
    note: NotRequired[str]
    unforceable: NotRequired[bool]


class EraseSubjectReply(TypedDict):
    erased: bool
    ref: NotRequired[str]
    intents: int
    sessions: list[str]
    mentions: int
    unattributed: int
    remains: list[str]


class Failure(TypedDict):
    code: str
    message: str
    rule: NotRequired[str]
    step: NotRequired[int]


class Grant(TypedDict):
    ops: list[str]
    undo: NotRequired[bool]
    plan_only: NotRequired[bool]


class Halt(TypedDict):
    agent: NotRequired[str]
    session: NotRequired[str]
    target: NotRequired[str]
    reason: NotRequired[str]
    by: str
    since: str
    position: int


class HaltReply(TypedDict):
    halted: bool
    halts: list[Halt]
    in_flight: list[OpenCall]


class HistoryReply(TypedDict):
    rows: list[HistoryRow]
    next: str


HistoryRow = TypedDict("HistoryRow", {
    "resource": "str",
    "position": "int",
    "time": "str",
    "intent": "str",
    "key": "NotRequired[str]",
    "step": "int",
    "inverse": "NotRequired[int]",
    "op": "str",
    "actor": "str",
    "session": "NotRequired[str]",
    "agent": "NotRequired[str]",
    "requester": "NotRequired[str]",
    "from": "NotRequired[Any]",
    "to": "NotRequired[Any]",
    "fields": "NotRequired[list[str]]",
    "state": "str",
    "undoes": "NotRequired[StepID]",
    "undone_by": "NotRequired[StepID]"
})


class IntentRow(TypedDict):
    id: str
    state: str
    key: NotRequired[str]
    note: NotRequired[str]
    actor: str
    session: NotRequired[str]
    agent: NotRequired[str]
    requester: NotRequired[str]
    subjects: NotRequired[list[Subject]]
    ops: list[str]
    args: list[Any]
    steps_total: int
    undo: NotRequired[bool]
    restore: NotRequired[bool]
    forced: NotRequired[bool]
    undone: NotRequired[bool]
    why: NotRequired[Failure]
    proposed_at: str
    ended_at: NotRequired[str]


class IntentsReply(TypedDict):
    intents: list[IntentRow]
    next: str


class ListRecordsReply(TypedDict):
    records: list[Record]
    next: str


class LogReply(TypedDict):
    rows: list[LogRow]
    next: str


LogRow = TypedDict("LogRow", {
    "position": "int",
    "intent": "NotRequired[str]",
    "key": "NotRequired[str]",
    "note": "NotRequired[str]",
    "step": "NotRequired[int]",
    "op": "NotRequired[str]",
    "verb": "NotRequired[str]",
    "state": "str",
    "intent_state": "NotRequired[str]",
    "class": "NotRequired[str]",
    "args": "NotRequired[Any]",
    "resources": "NotRequired[list[str]]",
    "subjects": "NotRequired[list[Subject]]",
    "error": "NotRequired[Failure]",
    "refusal": "NotRequired[Failure]",
    "undoes": "NotRequired[StepID]",
    "undone_by": "NotRequired[StepID]",
    "actor": "str",
    "session": "NotRequired[str]",
    "requester": "NotRequired[str]",
    "agent": "NotRequired[str]",
    "agent_version": "NotRequired[str]",
    "policy_version": "NotRequired[str]",
    "grant_hash": "NotRequired[str]",
    "plan_hash": "NotRequired[str]",
    "approver": "NotRequired[str]",
    "waiver": "NotRequired[str]",
    "proposed_at": "str",
    "authorized_at": "NotRequired[str]",
    "approved_at": "NotRequired[str]",
    "executed_at": "NotRequired[str]",
    "compensated_at": "NotRequired[str]"
})


class Moment(TypedDict):
    position: int
    time: str
    kind: str
    step: NotRequired[int]
    inverse: NotRequired[int]
    actor: NotRequired[str]
    note: NotRequired[str]


class NotUndone(TypedDict):
    step: int
    op: str
    code: str
    reason: str
    undoes: NotRequired[StepID]


class OpenCall(TypedDict):
    intent: str
    step: int
    inverse: NotRequired[int]
    op: str
    deadline: str


class Order(TypedDict):
    do: str
    sql: NotRequired[str]
    params: NotRequired[list[str | None]]
    committed: NotRequired[bool]


class Preview(TypedDict):
    step: int
    before: NotRequired[Any]
    after: NotRequired[Any]


class Quorum(TypedDict):
    rule: str
    approvers: list[str]
    needs: int
    approved: NotRequired[list[Vote]]
    missing: int
    waiting: NotRequired[list[str]]


class Receipt(TypedDict):
    id: str
    key: NotRequired[str]
    note: NotRequired[str]
    state: str
    plan_hash: str
    session: NotRequired[str]
    agent: NotRequired[str]
    requester: NotRequired[str]
    subjects: NotRequired[list[Subject]]
    dry_run: NotRequired[bool]
    needs_person: NotRequired[bool]
    on_failure: NotRequired[str]
    idle: NotRequired[str]
    committing: NotRequired[bool]
    waits_for: NotRequired[str]
    blocks: NotRequired[list[str]]
    stalled: NotRequired[bool]
    needs_tool: NotRequired[str]
    task: NotRequired[Task]
    happened: NotRequired[str]
    next: NotRequired[str]
    resolutions: NotRequired[list[str]]
    ways: NotRequired[list[Way]]
    dismissable: NotRequired[bool]
    no_return: NotRequired[int]
    refusal: NotRequired[Failure]
    cause: NotRequired[Failure]
    stuck: NotRequired[Failure]
    approval: NotRequired[Approval]
    approver: NotRequired[str]
    approvals: NotRequired[list[Vote]]
    unjudged: NotRequired[list[Ask]]
    steps: list[StepReceipt]
    steps_total: int
    not_undone: list[NotUndone]
    not_undone_total: NotRequired[int]
    conflicts: list[Conflict]
    conflicts_total: NotRequired[int]
    undo: NotRequired[UndoTerms]
    plan: NotRequired[UndoPlan]
    undoes: NotRequired[list[str]]
    undone_by: NotRequired[list[str]]
    proposed_at: NotRequired[str]
    ended_at: NotRequired[str]
    timeline: NotRequired[list[Moment]]
    abridged: NotRequired[bool]


class Record(TypedDict):
    id: str
    value: Any


class Report(TypedDict):
    task: str
    outcome: str
    result: NotRequired[Any]
    error: NotRequired[str]


class RowChange(TypedDict):
    key: NotRequired[list[str]]
    before: NotRequired[Any]
    after: NotRequired[Any]


class Savepoint(TypedDict):
    name: str
    position: int
    time: NotRequired[str]
    by: NotRequired[str]
    agent: NotRequired[str]
    requester: NotRequired[str]


class SavepointsReply(TypedDict):
    savepoints: list[Savepoint]
    next: str


class Send(TypedDict):
    step: int
    op: str
    args: NotRequired[Any]
    inverse: NotRequired[bool]
    maybe: NotRequired[bool]


class Session(TypedDict):
    session: str
    token: NotRequired[str]
    grant_hash: str
    agent: str
    agent_version: NotRequired[str]
    requester: str
    params: NotRequired[Any]
    grant: Grant
    policy_version: str
    state: str
    opened_by: str
    opened_at: str
    expires: str
    closed_at: NotRequired[str]
    budgets: NotRequired[list[BudgetUse]]
    work: NotRequired[SessionWork]


class SessionWork(TypedDict):
    undoable: bool
    lasting: NotRequired[int]
    undone_by: NotRequired[list[str]]


class StatusReply(TypedDict):
    tenant: str
    ledger: str
    position: int
    epoch: int
    policy_version: str
    halts: list[Halt]
    live: dict[str, int]
    attention: int
    config_waiting: NotRequired[list[str]]


class Step(TypedDict):
    op: str
    name: NotRequired[str]
    args: NotRequired[Any]
    bind: NotRequired[dict[str, str]]
    optional: NotRequired[bool]
    resources: NotRequired[list[str]]


class StepID(TypedDict):
    intent: str
    step: int


StepReceipt = TypedDict("StepReceipt", {
    "op": "str",
    "name": "NotRequired[str]",
    "state": "str",
    "args": "NotRequired[Any]",
    "bind": "NotRequired[dict[str, str]]",
    "class": "NotRequired[str]",
    "inverse": "NotRequired[list[Call]]",
    "cannot_undo": "NotRequired[str]",
    "resources": "NotRequired[list[str]]",
    "result": "NotRequired[Any]",
    "error": "NotRequired[Failure]",
    "attempts": "NotRequired[int]",
    "call_key": "NotRequired[str]",
    "optional": "NotRequired[bool]",
    "skipped": "NotRequired[Failure]",
    "restored": "NotRequired[bool]",
    "undone_by": "NotRequired[StepID]",
    "preview": "NotRequired[Preview]",
    "tables": "NotRequired[list[TableChanges]]",
    "key": "NotRequired[str]",
    "held": "NotRequired[str]",
    "refusal": "NotRequired[Failure]",
    "unseen": "NotRequired[int]",
    "undoes": "NotRequired[StepID]",
    "calls": "NotRequired[list[Call]]",
    "changes": "NotRequired[list[Change]]"
})


class Subject(TypedDict):
    ref: str
    id: NotRequired[str]


class TableChanges(TypedDict):
    table: str
    inserted: NotRequired[int]
    updated: NotRequired[int]
    deleted: NotRequired[int]
    rows: NotRequired[list[RowChange]]
    page: NotRequired[int]
    pages: NotRequired[int]
    skipped: NotRequired[int]
    unlisted: NotRequired[int]


Tally = TypedDict("Tally", {
    "op": "str",
    "count": "int",
    "class": "NotRequired[str]",
    "code": "NotRequired[str]",
    "cannot_undo": "NotRequired[str]"
})


class Task(TypedDict):
    id: str
    kind: str
    tool: str
    intent: NotRequired[str]
    step: NotRequired[int]
    step_key: NotRequired[str]
    key: NotRequired[str]
    attempt: NotRequired[int]
    lease_ms: int
    args: Any
    before: NotRequired[Any]
    result: NotRequired[Any]
    run_key: NotRequired[str]
    agent: NotRequired[str]
    requester: NotRequired[str]
    params: NotRequired[Any]
    traceparent: NotRequired[str]


class UndoPlan(TypedDict):
    sends: list[Tally]
    leaves: list[Tally]


class UndoTerms(TypedDict):
    savepoint: NotRequired[str]
    intent: NotRequired[str]
    session: NotRequired[str]
    last: NotRequired[int]
    subject: NotRequired[str]
    requester: NotRequired[str]
    since: NotRequired[str]
    until: NotRequired[str]
    on_conflict: str


class Vote(TypedDict):
    name: str
    at: str
    plan_hash: str


Way = TypedDict("Way", {
    "as": "str",
    "label": "str",
    "meaning": "str",
    "result": "NotRequired[str]",
    "sends": "list[Send]",
    "plan_hash": "str"
})
