"""Makes one call for test_clients.py: python client_driver.py sync|asyncio

Every client's driver reads one JSON object, with `server`, `token`, `patience` in seconds, and `call`:

    publish   `requests`, of which there is one
    batch     `requests`
    plan      `requests`, `plan`, and perhaps `amend` and `prune`
    upload    `path`
    outcomes  `count`, and perhaps `cursor`

A request has the HTTP API's `publishIntentId`, `provider`, `targetAccount`, `operation`, `params` and `payload`,
and perhaps `after` and `files`. The driver exits 0, and writes each of these on a line as soon as it has it:

    a transaction  {"intent": …, "id": …, "outcome": "OUTCOME_HELD"}, with `cursor` from outcomes
    a file         {"digest": …, "name": …, "mediaType": …}
    a failure      {"error": a reason, or "NO_ANSWER"}; or {"error": "PLAN_STOPPED", "problems": [step, …]}
"""

import asyncio
import json
import sys
from contextlib import aclosing
from itertools import islice
from typing import Any

from pubtx import AsyncClient, Client, File, PubtxError, Request, Transaction, errors
from pubtx.v1.transaction_pb2 import Outcome


def request_of(given: dict[str, Any]) -> Request:
    return {
        "publish_intent_id": given["publishIntentId"],
        "provider": given["provider"],
        "target_account": given["targetAccount"],
        "operation": given["operation"],
        "params": given["params"],
        "payload": given["payload"],
        "after": given.get("after", []),
        "files": {
            key: File(digest=file["digest"], name=file["name"], media_type=file["mediaType"])
            for key, file in given.get("files", {}).items()
        },
    }


def say(**line: object) -> None:
    print(json.dumps(line), flush=True)


def show(*transactions: Transaction, **more: str) -> None:
    for one in transactions:
        say(
            intent=one.publish_intent_id,
            id=one.publish_transaction_id,
            outcome=Outcome.Name(one.outcome),
            **more,
        )


def show_file(file: File) -> None:
    say(digest=file.digest, name=file.name, mediaType=file.media_type)


order = json.load(sys.stdin)
requests, patience = [request_of(one) for one in order.get("requests", [])], order["patience"]
options = {name: order[name] for name in ["amend", "prune", "patience"] if name in order}


def with_sync() -> None:
    with Client(order["server"], order["token"]) as client:
        match order["call"]:
            case "publish":
                show(client.publish(requests[0], patience))
            case "batch":
                show(*client.publish_batch(requests, patience))
            case "plan":
                applied = client.apply_plan(order["plan"], requests, **options)
                show(*[step.transaction for step in applied.steps])
            case "upload":
                show_file(client.upload(order["path"], patience=patience))
            case "outcomes":
                for each in islice(client.outcomes(order.get("cursor"), patience), order["count"]):
                    show(each.transaction, cursor=each.cursor)


async def with_asyncio() -> None:
    async with AsyncClient(order["server"], order["token"]) as client:
        match order["call"]:
            case "publish":
                show(await client.publish(requests[0], patience))
            case "batch":
                show(*await client.publish_batch(requests, patience))
            case "plan":
                applied = await client.apply_plan(order["plan"], requests, **options)
                show(*[step.transaction for step in applied.steps])
            case "upload":
                show_file(await client.upload(order["path"], patience=patience))
            case "outcomes":
                async with aclosing(client.outcomes(order.get("cursor"), patience)) as outcomes:
                    for _ in range(order["count"]):
                        each = await anext(outcomes)
                        show(each.transaction, cursor=each.cursor)


try:
    if sys.argv[1] == "asyncio":
        asyncio.run(with_asyncio())
    else:
        with_sync()
except errors.PlanStopped as stopped:
    say(error="PLAN_STOPPED", problems=list(stopped.problems))
except PubtxError as error:
    say(error="NO_ANSWER" if isinstance(error, errors.NoAnswer) else error.reason)
