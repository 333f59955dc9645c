"""A block of calls as one open intent."""

import asyncio
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, Token, copy_context
from functools import partial, wraps
from threading import Condition, Event, get_ident
from typing import Literal, NoReturn, ParamSpec, TypeVar

from ._definition import Caller
from ._grant import Grant, Grants
from ._link import naming_key
from ._outcomes import FINAL, Waiter, not_committed, paused
from ._places import Places
from ._process import Beat
from ._step import running_step
from ._threads import blocking, in_thread, running_loop
from ._values import Duration, duration_text, seconds, to_json
from ._yields import moved, refuse_yield
from .api import Receipt
from .errors import AmendsError, Diverged, Paused, ServerGone, Superseded

P = ParamSpec("P")
R = TypeVar("R")

# Idleness counts from the approval, and whoever resumes the block may come much later.
_PAUSE_IDLE = "24h"


class Block:
    """The state of one outermost `with`."""

    def __init__(self, grants: Grants, grant: Grant, receipt: Receipt, waiter: Waiter, run: str) -> None:
        self.run = run  # The server takes new steps, a commit or a cancel only from the latest run.
        self.grants, self.grant, self.waiter, self.process = grants, grant, waiter, grant.process
        self.id, self.key = receipt["id"], receipt.get("key", "")
        self.decided = receipt["state"] == "committed"  # by an earlier run
        self.places = Places(receipt["steps"], self.decided)
        self.callers: dict[str, tuple[object, Caller]] = {}  # by step key, each with what it asked for
        self.pauses: set[str] = set()  # what has paused, and has not gone on since
        self.answered: dict[str, list[str]] = {}  # by a graph's task: the ids of the calls that its conversation has results of
        self.doom: BaseException | None = None  # keeps it from committing, even if it was caught
        self.blocks_loop: asyncio.AbstractEventLoop | None = None
        self.receipt: Receipt | None = None
        self.ended = False
        self.process_id = self.process.id
        self._idle = seconds(receipt.get("idle", "10m"))
        self._calls = 0
        self._joins: list[int] = []  # the threads of the nested blocks that are open
        self._over = Event()  # set once it is known whether this run commits
        self._changes = Condition()

    def keep_alive(self) -> None:
        self.process.blocks[self._show] = Beat(self._idle / 4, time.monotonic())

    def _show(self) -> Receipt:
        receipt: Receipt = self.process.link.request("show", {"intent": self.id}, self.grant.token)
        return receipt

    def call_begins(self) -> None:
        with self._changes:
            if self.ended:
                raise AmendsError(
                    f"the block of intent {self.id} has ended, so this call did not run; wait for it inside the block",
                    "block_ended",
                )
            self._calls += 1

    def call_ends(self) -> None:
        with self._changes:
            self._calls -= 1
            self._changes.notify_all()

    def fail(self, error: BaseException) -> None:
        """Keeps it from committing. That it was superseded comes before any other reason, since then it may not roll back."""
        with self._changes:
            if not self.ended and (self.doom is None or isinstance(error, Superseded)):
                self.doom = error
            self._changes.notify_all()

    def join_begins(self, thread: int) -> bool:
        with self._changes:
            if not self.ended:
                self._joins.append(thread)
            return not self.ended

    def join_ends(self, thread: int) -> None:
        with self._changes:
            self._joins.remove(thread)
            self._changes.notify_all()

    def refuse_joins_on(self, thread: int) -> None:
        if thread in self._joins:
            self.fail(AmendsError("a nested block is still open, and a plain `with` cannot wait for it; use `async with`", "sync_block"))

    def require_committed(self) -> None:
        """What a block has set going may go on alone after a commit. After any other end, it would stand without the rest."""
        with blocking():
            self._over.wait()
        if not self.receipt or self.receipt["state"] != "committed":
            raise AmendsError(
                f"this was started in the block of intent {self.id}, which has ended without committing, so it did not run; "
                "wait for it inside the block, or start its task or thread outside",
                "block_ended",
            )

    def _await_calls(self, and_joins: bool = False) -> None:
        with self._changes:
            self._changes.wait_for(lambda: not self._calls and not (and_joins and self._joins and not self.doom))
            self.ended = True

    def end(self, error: BaseException | None) -> BaseException | None:
        """Commits, rolls back or pauses. It returns what the block is to raise."""
        try:
            with naming_key(f"Intent {self.id}", self.key):
                error = self._end(error)
        except AmendsError as fault:
            if isinstance(fault, Superseded):
                fault.intent, fault.key = self.id, self.key
            if fault is not error:
                fault.__context__, error = error, fault
        finally:
            self.ended = True
            self._over.set()
            self.process.blocks.pop(self._show, None)
            for key in list(self.callers):
                self.process.callers.pop((self.id, key), None)
        if error and self.receipt:
            _attach(error, self.receipt)
        return error

    def _end(self, error: BaseException | None) -> BaseException | None:
        if error is None or is_pause(error):
            self._await_calls(and_joins=error is None)
        if isinstance(self.doom, ServerGone | Superseded):
            raise self.doom
        if error and not is_pause(error):
            self._roll_back(error)
            return error
        pauses = bool(error or self.pauses)
        if doom := self.doom or (None if self.decided else self.places.left_out(pauses, self._for_model)):
            receipt = self._roll_back(doom)
            if isinstance(doom, Diverged):
                return doom
            if receipt["state"] == "committed":
                return None
            error = not_committed(receipt)
            error.__cause__ = doom
            return error
        if pauses:
            return self._pause(error)
        receipt = self._follow("commit", run=self.run)
        if receipt["state"] == "committed":
            return None
        return paused(receipt, self.key) if receipt.get("approval") else not_committed(receipt)

    def _for_model(self, op: str) -> bool:
        return op in self.process.tools and self.process.tools[op].for_model

    def _follow(self, verb: str, **fields: object) -> Receipt:
        report = self.process.take_deferred(self.id) if verb == "commit" else None
        self.receipt = self.grant.follow(verb, {"intent": self.id, **fields}, self.waiter, report)
        return self.receipt

    def _pause(self, error: BaseException | None) -> BaseException:
        self.receipt = receipt = self.grant.note(self._show())
        if is_stopped(receipt):
            return not_committed(self._follow("show"))
        if error and _is_interrupt(error):
            return error
        return paused(receipt, self.key)

    def _roll_back(self, error: BaseException) -> Receipt:
        """The cancel goes first, to wake calls that wait. The server unwinds nothing under a running function."""
        self.ended = True
        self.receipt = receipt = self._show()
        self._over.set()
        # Past the point of no return, a step that cannot go on is for a person to decide, and a cancel would unwind around it.
        only_forward = receipt.get("no_return") and not receipt.get("approval") and (receipt.get("needs_person") or receipt.get("stalled"))
        if only_forward or receipt.get("committing"):  # Nor may one run take back a commit that another has asked for.
            return receipt
        receipt = self._follow("cancel", run=self.run, reason=f"its block raised {type(error).__name__}")
        self._await_calls()
        return receipt


def _end_moved(block: Block, error: BaseException | None) -> BaseException:
    """It gives no receipt, since one would say that all was taken back."""
    block.end(moved(block.id))
    block.receipt = None
    return moved(block.id)


def is_stopped(receipt: Receipt) -> bool:
    return receipt["state"] != "committed" and (receipt["state"] in FINAL or receipt["state"] == "compensating")


def _is_interrupt(error: BaseException) -> bool:
    return any(kind.__name__ == "GraphInterrupt" for kind in type(error).__mro__)


def is_pause(error: BaseException) -> bool:
    """Frameworks wrap a tool's exception, and task groups gather them."""
    if isinstance(error, Paused) or _is_interrupt(error):
        return True
    if isinstance(members := getattr(error, "exceptions", None), tuple) and members:
        return all(map(is_pause, members))
    return isinstance(error.__cause__, Paused)


def _attach(error: BaseException, receipt: Receipt) -> None:
    if isinstance(error, AmendsError):
        error.receipt = receipt
    elif not hasattr(error, "receipt"):
        with suppress(AttributeError):
            error.receipt = receipt  # type: ignore[attr-defined]
    if not isinstance(error, AmendsError) and (add_note := getattr(error, "add_note", None)):
        with suppress(AttributeError):
            add_note(f"amends: intent {receipt['id']} is {receipt['state']}. {receipt.get('next', '')}".strip())


current_block: ContextVar[Block | None] = ContextVar("amends.block", default=None)


def block_for(grants: Grants, joins_any: bool) -> Block | None:
    """Returns the block that the caller is in, if what it does under these grants may join that."""
    if step := running_step.get():
        raise AmendsError(
            f"a function of {step.tool} called a tool or began a transaction, which would wait for that very step; "
            "call both from the block, or call the other's plain function",
            "nested_call",
        )
    block = current_block.get()
    if block is None or (block.grants is grants or (joins_any and block.process is grants.process)):
        if block and block.process_id != block.process.id:
            raise AmendsError("a block does not reach into a forked process; make this call in the parent", "outside_block")
        return block
    if block.ended:
        block.require_committed()
        return None
    raise AmendsError("this belongs to another session or Amends than the block around it; move it out of the block", "other_session")


class Transaction:
    """A block whose calls all take effect, or are taken back. Use it with `with` or `async with`."""

    def __init__(
        self,
        grants: Grants,
        joins_any: bool,
        key: str | None,
        note: str | None,
        idle: Duration | None,
        on_failure: Literal["unwind", "continue"] | None,
        on_approval: Literal["wait", "pause"],
        traceparent: str | None,
    ) -> None:
        if on_approval not in ("wait", "pause"):
            raise ValueError('on_approval is "wait" or "pause"')
        self._grants, self._joins_any, self._pause = grants, joins_any, on_approval == "pause"
        self._keyed = bool(key)
        self._key = key or secrets.token_urlsafe(16)
        idle = _PAUSE_IDLE if idle is None and self._pause else idle
        fields = {"key": self._key, "note": note, "idle": duration_text(idle), "on_failure": on_failure, "traceparent": traceparent}
        self._fields = to_json(fields, "transaction")
        self._block: Block | None = None
        self._joined_on: int | None = None  # its thread, while it is open inside another block
        self._token: Token[Block | None] | None = None

    @property
    def _entered(self) -> Block:
        if self._block is None:
            raise AmendsError("the transaction has not begun; enter it with `with` or `async with`", "not_begun")
        return self._block

    @property
    def id(self) -> str:
        """The intent's id."""
        return self._entered.id

    @property
    def key(self) -> str:
        """The key that resumes it."""
        return self._block.key if self._block else self._key

    @property
    def receipt(self) -> Receipt:
        """How the intent stood when the block ended."""
        if self._entered.receipt is None:
            raise AmendsError("there is no receipt until the block has ended and the server has answered", "no_receipt")
        return self._entered.receipt

    def pause(self) -> NoReturn:
        """Leaves the block by raising Paused. The intent stays open for a later block with the same key."""
        self._entered.pauses.add("")
        raise Paused("the block paused itself")

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """Returns a function whose calls join this block from any thread."""
        context = copy_context()
        context.run(current_block.set, self._entered)

        @wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> R:
            return context.copy().run(function, *args, **kwargs)

        return bound

    def _join(self) -> bool:
        if self._token or self._joined_on:
            raise AmendsError("this transaction is already entered; call transaction() for each block", "wrong_state")
        outer = block_for(self._grants, self._joins_any)
        self._block = None
        if outer is None or not outer.join_begins(get_ident()):
            return False
        self._block, self._joined_on = outer, get_ident()
        if self._keyed and self._key != outer.key:
            error = AmendsError(
                f"the block with the key {self._key!r} is inside another, which it would join, so its key could not keep it from "
                "running twice; give the key to the outer block, or run this one outside it",
                "misuse",
            )
            self._leave(error)
            raise error
        return True

    def _begin(self) -> Block:
        if outer := current_block.get():
            outer.require_committed()
        grant = self._grants.current()
        waiter = Waiter(self._pause, grant.process.link.patience)
        grant.unfinished.add(self._key)
        run = secrets.token_urlsafe(16)
        with naming_key("begin", self._key):
            receipt = grant.note(grant.process.link.request("begin", {**self._fields, "run": run}, grant.token))
            if is_stopped(receipt) or (receipt.get("committing") and receipt["state"] not in FINAL):
                receipt = grant.follow("show", {"intent": receipt["id"]}, waiter)
        self._block = Block(self._grants, grant, receipt, waiter, run)
        if self._pause and receipt.get("approval"):
            error: AmendsError = paused(receipt, self._key)
        elif is_stopped(receipt) or receipt["state"] == "stuck" or (receipt.get("committing") and not self._block.decided):
            error = not_committed(receipt)
        else:
            return self._block
        self._block.receipt = error.receipt = receipt
        raise error

    def _enter(self, block: Block) -> None:
        block.keep_alive()
        self._token = current_block.set(block)

    def _leave(self, error: BaseException | None) -> Callable[[BaseException | None], BaseException | None] | None:
        """Returns what ends the block, if this is the outermost `with`. An inner one cannot be taken back alone, so it dooms the whole."""
        block, token, thread = self._entered, self._token, self._joined_on
        self._token = self._joined_on = None
        if token is None:
            strayed = current_block.get() is not block
            if strayed or (error and not is_pause(error)):
                block.fail(error or moved(block.id))
            if thread:
                block.join_ends(thread)
            if strayed:
                raise moved(block.id)
            return None
        try:
            current_block.reset(token)
        except ValueError:
            return partial(_end_moved, block)
        return block.end

    def __enter__(self) -> "Transaction":
        refuse_yield(sys._getframe(1))
        if not self._join():
            with blocking():
                block = self._begin()
            block.blocks_loop = running_loop()
            self._enter(block)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if end := self._leave(error):
            self._entered.refuse_joins_on(get_ident())
            with blocking():
                raised = end(error)
            if raised and raised is not error:
                raise raised

    async def __aenter__(self) -> "Transaction":
        refuse_yield(sys._getframe(1))
        if not self._join():
            self._enter(await in_thread(self._begin))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if end := self._leave(error):
            try:
                await asyncio.sleep(0)  # Tasks that the block made last have yet to begin their calls.
            except asyncio.CancelledError as cancelled:
                await in_thread(partial(end, cancelled))
                raise
            raised = await in_thread(partial(end, error))
            if raised and raised is not error:
                raise raised
