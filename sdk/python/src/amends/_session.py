"""What an agent may do for a requester: transactions, ops, and the verbs that a session's token has."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, cast
from urllib.parse import quote

from . import api
from ._call import Call, StepOptions
from ._grant import Grants
from ._link import naming_key
from ._ops import Files, Postgres, Records, op
from ._threads import with_aio
from ._transaction import Transaction
from ._values import Duration, duration_text, to_json

if TYPE_CHECKING:
    from typing_extensions import Self

OnConflict = Literal["refuse", "keep", "force"]

_READS = frozenset(
    "attention capabilities changes drift earlier halt.preview history ids intents log outcomes overview "  # noqa: SIM905
    "records.get records.list resources savepoints session.show sessions show status".split()
)
_MAKE_INTENTS = ("submit", "undo", "restore")


class Session:
    """One agent's authority for one requester. It opens on the server when it is first used."""

    _joins_any = False  # whether its calls join a block of another session

    def __init__(self, grants: Grants) -> None:
        self._grants, self._process = grants, grants.process

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {self._process.link.url}>"

    @property
    def id(self) -> str:
        """The id of its session on the server."""
        return self._grants.current().id

    def transaction(
        self,
        *,
        key: str | None = None,
        note: str | None = None,
        idle: Duration | None = None,
        on_failure: Literal["unwind", "continue"] | None = None,
        on_approval: Literal["wait", "pause"] = "wait",
        traceparent: str | None = None,
    ) -> Transaction:
        """Returns a block whose calls all take effect, or are taken back. Running it again with its key resumes it."""
        return Transaction(self._grants, self._joins_any, key, note, idle, on_failure, on_approval, traceparent)

    def _call(self, name: str, args: Mapping[str, object], options: StepOptions) -> Call:
        return Call(self._grants, self._joins_any, name, args, options)

    @op[Any]()
    def call(
        self, op: str, args: Mapping[str, object] | None = None, *, key: str | None = None, hold: bool | None = None, optional: bool = False
    ) -> Call:
        """Calls any op that the session may use, and returns its result."""
        return self._call(op, args or {}, StepOptions(key, hold, optional))

    @property
    def records(self) -> Records:
        return Records(self._call, self._send)

    def files(self, target: str) -> Files:
        return Files(target, self._call)

    def postgres(self, target: str) -> Postgres:
        return Postgres(target, self._call)

    def _as_agent(self, verb: str) -> bool:
        return True

    def _send(self, verb: str, /, **fields: Any) -> Any:
        fields = {name: duration_text(value) if name == "wait" else to_json(value, name) for name, value in fields.items()}
        if verb not in _READS:
            self._process.ready()
        grant = self._grants.current() if self._as_agent(verb) else None
        token = grant.token if grant else None
        if verb not in _MAKE_INTENTS:
            return self._process.link.request(verb, fields, token, resend=verb in _READS or verb == "cancel")
        fields["key"] = fields.get("key") or secrets.token_urlsafe(16)
        if grant and not fields.get("dry_run"):
            grant.unfinished.add(fields["key"])
        with naming_key(verb, fields["key"]):
            receipt = self._process.link.request(verb, fields, token)
        return grant.note(receipt) if grant else receipt

    def _receipt(self, verb: str, /, **fields: Any) -> api.Receipt:
        return cast(api.Receipt, self._send(verb, **fields))

    @with_aio
    def request(self, verb: str, /, **fields: object) -> Any:
        """Sends any verb of the API, and returns its reply."""
        return self._send(quote(verb, safe=""), **fields)

    @with_aio
    def submit(
        self,
        steps: Sequence[api.Step],
        *,
        key: str | None = None,
        note: str | None = None,
        dry_run: bool | None = None,
        wait: Duration | None = None,
    ) -> api.Receipt:
        """Proposes a whole intent, apart from any block. It returns the receipt, whatever its state."""
        return self._receipt("submit", steps=steps, key=key, note=note, dry_run=dry_run, wait=wait)

    @with_aio
    def show(self, intent: str, *, wait: Duration | None = None) -> api.Receipt:
        return self._receipt("show", intent=intent, wait=wait)

    @with_aio
    def cancel(self, intent: str, *, reason: str | None = None, wait: Duration | None = None) -> api.Receipt:
        """Stops an intent that has not ended, and unwinds it."""
        return self._receipt("cancel", intent=intent, reason=reason, wait=wait)

    @with_aio
    def undo(
        self,
        intent: str | None = None,
        *,
        session: str | None = None,
        last: int | None = None,
        subject: str | None = None,
        requester: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        key: str | None = None,
        note: str | None = None,
        dry_run: bool | None = None,
        on_conflict: OnConflict | None = None,
        plan_hash: str | None = None,
        wait: Duration | None = None,
    ) -> api.Receipt:
        """Takes back an intent, a session, the last few intents, or those that match. It returns the undo's receipt, whatever its state."""
        which = {"subject": subject, "requester": requester, "since": since and since.astimezone(), "until": until and until.astimezone()}
        how = {"key": key, "note": note, "dry_run": dry_run, "on_conflict": on_conflict, "plan_hash": plan_hash, "wait": wait}
        return self._receipt("undo", intent=intent, session=session, last=last, **which, **how)

    @with_aio
    def savepoint(self, name: str) -> api.Savepoint:
        return cast(api.Savepoint, self._send("savepoint", name=name))

    @with_aio
    def savepoints(self, *, after: str | None = None, limit: int | None = None) -> api.SavepointsReply:
        return cast(api.SavepointsReply, self._send("savepoints", after=after, limit=limit))

    @with_aio
    def restore(
        self,
        name: str,
        *,
        key: str | None = None,
        note: str | None = None,
        dry_run: bool | None = None,
        on_conflict: OnConflict | None = None,
        plan_hash: str | None = None,
        wait: Duration | None = None,
    ) -> api.Receipt:
        """Undoes all that ended after a savepoint."""
        how = {"key": key, "note": note, "dry_run": dry_run, "on_conflict": on_conflict, "plan_hash": plan_hash, "wait": wait}
        return self._receipt("restore", name=name, **how)

    @with_aio
    def halt(
        self, *, agent: str | None = None, session: str | None = None, target: str | None = None, reason: str | None = None
    ) -> api.HaltReply:
        return cast(api.HaltReply, self._send("halt", agent=agent, session=session, target=target, reason=reason))

    @with_aio
    def capabilities(self) -> api.CapabilitiesReply:
        """Lists the ops that the session may use."""
        return cast(api.CapabilitiesReply, self._send("capabilities"))

    def _close(self) -> None:
        self._grants.close()

    @with_aio
    def close(self) -> None:
        """Ends it. A session with an unfinished intent stays open on the server, so that the intent can go on."""
        self._close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close.aio()
