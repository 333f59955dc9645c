#!/usr/bin/env python3
"""An agent and its host: opens a session, places two orders, of which one
unwinds, and takes the other back. It needs only the standard library."""

import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request

URL = os.environ.get("AMENDS_URL", "http://127.0.0.1:7420").rstrip("/")
FINAL = {"committed", "refused", "aborted", "compensated", "partial"}
TRIES_MAX = 5
RETRY_SECONDS = 1
TIMEOUT_SECONDS = 120  # the server waits 90 s at most


class AmendsError(Exception):
    """The server's answer to a request that it could not take."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def call(token, verb, **request):
    message = urllib.request.Request(
        f"{URL}/v1/{verb}",
        data=json.dumps(request).encode(),
        headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(message, timeout=TIMEOUT_SECONDS) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as answer:
        try:
            why = json.load(answer)["error"]["message"]
        except (ValueError, KeyError, TypeError):
            why = f"the answer, with status {answer.code}, is not from Amends"
        raise AmendsError(answer.code, why) from None


def submit(token, key, steps):
    """Sends an intent again when it may have been lost, or the server was busy.
    Its key makes that safe: the same key and steps give the same intent."""
    for _ in range(TRIES_MAX - 1):
        try:
            return call(token, "submit", key=key, steps=steps)
        except AmendsError as error:
            if error.status < 500 and error.status != 429:
                raise
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(RETRY_SECONDS)
    return call(token, "submit", key=key, steps=steps)


def create(collection, id, value):
    return {"op": "records.create", "args": {"collection": collection, "id": id, "value": value}}


def report(what, receipt):
    """Goes by the state: a receipt is not an error, whatever became of the intent."""
    print(f"{what}: {receipt['state']}")
    for step in receipt["steps"]:
        print(f"  {step['op']}: {step['state']}")
    if receipt["state"] not in FINAL:
        print(f"  {receipt['next']}")


def work(token, run):
    receipts = []
    for order in ("1", "2"):
        # Both orders want the same seat, so the second fails at its second step.
        steps = [create("orders", order, {"seat": "12A"}), create("seats", "12A", {"taken": True})]
        receipts.append(submit(token, f"{run}-order-{order}", steps))
        report(f"order {order}", receipts[-1])
    if receipts[0]["state"] != "committed":
        sys.exit(receipts[0]["next"])
    report("undo of order 1", call(token, "undo", intent=receipts[0]["id"], key=f"{run}-undo-1"))


def host(token):
    """Fixes the agent's authority before it runs. Only the session's token reaches the agent."""
    session = call(token, "session.open", agent="default", requester="example")
    work(session["token"], session["session"])
    call(token, "session.close", session=session["session"])


if __name__ == "__main__":
    try:
        host(os.environ.get("AMENDS_TOKEN", ""))
    except (AmendsError, OSError) as error:
        sys.exit(f"{error}\nnext: check AMENDS_URL and AMENDS_TOKEN, and that `amends serve` is running")
