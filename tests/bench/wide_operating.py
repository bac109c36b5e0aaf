"""Acting on many transactions or accounts at once, through the API, the command line and the console."""

import asyncio
import re
from collections.abc import Callable, Iterator
from functools import partial

from outbox import until
from pubtx import AsyncClient, Client, PutAccountRequest
from pubtx.v1 import account_pb2, operator_pb2
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1 import transaction_pb2 as tx
from wide_console import Browser
from wide_doors import CommandLine, Grpc, Http, Wire
from wide_site import EDITOR, TEAM, Json, require, require_same
from wide_trial import LATER, Case, Feature, Trial

WIRES: list[type[Wire]] = [Grpc, Http]
NOTE = "measured"


def listed(wire: Wire, **criteria: object) -> list[tx.Transaction]:
    found: list[tx.Transaction] = []
    sent = {"filter": criteria, "pageSize": 1000}
    while True:
        page = wire.call("PublishService/ListTransactions", sent, pb.ListTransactionsResponse)
        found += page.transactions
        if not page.next_page_token:
            return found
        sent["pageToken"] = page.next_page_token


def refuse_once(trial: Trial, number: int) -> list[Json]:
    """Posts that will be held, and that a retry publishes."""
    trial.site.mock.script(trial.board, creates=[{"refuse": "unauthorized"}] * number)
    return trial.posts(number, provider="flaky")


def release(trial: Trial, posts: list[Json], act: Callable[[], object]) -> None:
    """From the act until all that had been stopped is published."""
    wire = Grpc(trial)
    wire.batch(posts)
    trial.expect([])
    trial.restart()
    act()
    active = {"filter": {"phases": ["PHASE_ACTIVE"]}, "pageSize": 1}
    watcher = Grpc(Trial(trial.site, 0, 0))
    with trial.timed():
        method, kind = "PublishService/ListTransactions", pb.ListTransactionsResponse
        until(lambda: not watcher.call(method, active, kind).transactions)
    trial.expect(posts)


def retry(act: Callable[[Trial], object], trial: Trial) -> None:
    release(trial, refuse_once(trial, trial.size), lambda: act(trial))


def retry_by_wire(door: type[Wire], trial: Trial) -> None:
    sent = {"filter": {"provider": "flaky"}, "action": "ACTION_RETRY", "note": NOTE}
    kind = operator_pb2.BulkResolveTransactionsResponse
    door(trial, EDITOR).answers("OperatorService/BulkResolveTransactions", sent, kind)


def retry_by_command(trial: Trial) -> None:
    CommandLine(trial, EDITOR).run("resolve", "retry", "--provider", "flaky", "--note", NOTE, "--yes")


def retry_in_console(trial: Trial) -> None:
    Browser(trial).submit("/bulk?provider=flaky&action=RETRY", "/bulk", note=NOTE)


def approve(act: Callable[[Trial], object], trial: Trial) -> None:
    release(trial, trial.posts(provider="gated"), lambda: act(trial))


def approve_by_wire(door: type[Wire], trial: Trial) -> None:
    wire = door(trial, EDITOR)
    approvals = [
        {"publishTransactionId": each.publish_transaction_id, "payloadHash": each.payload_hash}
        for each in listed(wire, reasons=["REASON_NEEDS_APPROVAL"])
    ]
    sent = {"approvals": approvals, "note": NOTE}
    wire.call("OperatorService/ApproveTransactions", sent, operator_pb2.ApproveTransactionsResponse)


def approve_by_command(trial: Trial) -> None:
    CommandLine(trial, EDITOR).run("approve", "--all", "--note", NOTE, "--yes")


def approve_in_console(trial: Trial) -> None:
    browser = Browser(trial)
    while link := re.search(r'href="(/approvals/review.*?)"', browser.get("/approvals")):
        browser.submit(link[1].replace("&amp;", "&"), "/approvals/review", note=NOTE)


def resume(act: Callable[[Trial], object], trial: Trial) -> None:
    pausing, posts = {"provider": "media", "note": NOTE}, trial.posts()
    Grpc(trial, EDITOR).call("OperatorService/PauseAccounts", pausing, operator_pb2.PauseAccountsResponse)
    wire = Grpc(trial)
    ids = wire.record(posts)
    trial.expect([])
    trial.restart()
    act(trial)
    wire.wait(ids)
    trial.expect(posts)


def resume_by_wire(door: type[Wire], trial: Trial) -> None:
    sent = {"provider": "media", "note": NOTE}
    door(trial, EDITOR).call("OperatorService/ResumeAccounts", sent, operator_pb2.ResumeAccountsResponse)


def resume_by_command(trial: Trial) -> None:
    CommandLine(trial, EDITOR).run("resume", "media")


def cancel(act: Callable[[Trial, str], object], trial: Trial) -> None:
    wire = Grpc(trial)
    ids = wire.record(trial.thread(sendAfterTime=LATER, labels={"board": trial.board}))
    trial.restart()
    act(trial, ids[-1])
    cancelled = listed(
        Grpc(Trial(trial.site, 0, 0)), labels={"board": trial.board}, states=["STATE_CANCELLED"]
    )
    require(len(cancelled) == trial.size, f"only {len(cancelled)} were cancelled")
    trial.expect([])


def cancel_by_wire(door: type[Wire], trial: Trial, step: str) -> None:
    sent = {"publishTransactionId": step}
    door(trial).call("PublishService/CancelPublication", sent, pb.CancelPublicationResponse)


def cancel_by_command(trial: Trial, step: str) -> None:
    CommandLine(trial).run("cancel", step, "--publication")


def cancel_in_console(trial: Trial, step: str) -> None:
    Browser(trial).submit(f"/transactions/{step}", f"/transactions/{step}/cancel-publication", note=NOTE)


def move(door: type[Wire], trial: Trial) -> None:
    wire, posts = door(trial), trial.posts(sendAfterTime=LATER)
    ids = wire.record(posts)
    trial.expect([])
    trial.restart()
    for each in ids:
        wire.call(
            "PublishService/MoveTransaction", {"publishTransactionId": each}, pb.MoveTransactionResponse
        )
    wire.wait(ids)
    trial.expect(posts)


def take_down(act: Callable[[Trial, str], object], trial: Trial) -> None:
    wire, posts = Grpc(trial), trial.thread()
    ids = wire.record(posts)
    wire.wait(ids)
    trial.expect(posts)
    trial.restart()
    act(trial, ids[0])
    trial.expect([])


def take_down_by_wire(door: type[Wire], trial: Trial, step: str) -> None:
    wire, sent = door(trial), {"publishTransactionId": step}
    answer = wire.call("PublishService/WithdrawPublication", sent, pb.WithdrawPublicationResponse)
    wire.wait([each.transaction.publish_transaction_id for each in answer.steps])


def take_down_by_command(trial: Trial, step: str) -> None:
    CommandLine(trial).run("withdraw", step, "--publication")


def account(name: str) -> Json:
    return {"provider": "media", "target_account": name, "id": name, "secret": f"secret-of-{name}"}


def accounts(put: Callable[[Trial, list[str]], object], trial: Trial) -> None:
    names = [trial.intent() for _ in range(trial.size)]
    put(trial, names)
    Grpc(trial).batch([trial.post(targetAccount=name) for name in names])
    require_same((post["author"] for post in trial.site.mock.holdings(trial.board)), names, "the authors")


def put_by_wire(door: type[Wire], trial: Trial, names: list[str]) -> None:
    wire = door(trial)
    for name in names:
        wire.call("AccountService/PutAccount", account(name), account_pb2.PutAccountResponse)


def put_by_command(trial: Trial, names: list[str]) -> None:
    for name in names:
        CommandLine(trial).run(
            "accounts", "put", f"media/{name}", "--id", name, stdin=account(name)["secret"]
        )


def put_by_python(trial: Trial, names: list[str]) -> None:
    with Client(trial.site.addresses["grpc"], TEAM) as client, trial.timed():
        for name in names:
            client.put_account(PutAccountRequest(**account(name)))


def put_by_asyncio(trial: Trial, names: list[str]) -> None:
    async def put() -> None:
        async with AsyncClient(trial.site.addresses["grpc"], TEAM) as client:
            with trial.timed():
                for name in names:
                    await client.put_account(PutAccountRequest(**account(name)))

    asyncio.run(put())


def cases() -> Iterator[Case]:
    def each_way(
        feature: Feature,
        work: Callable[..., None],
        by_wire: Callable[..., None],
        **others: Callable[..., None],
    ) -> Iterator[Case]:
        acts: dict[str, Callable[..., None]] = {door.name: partial(by_wire, door) for door in WIRES}
        return (Case(feature, name, partial(work, act)) for name, act in (acts | others).items())

    feature = Feature("retry", "Retrying holds, until they are published", 50, "holds")
    yield from each_way(feature, retry, retry_by_wire, cli=retry_by_command, console=retry_in_console)
    feature = Feature("approve", "Approving, until they are published", 30, "posts", most=1000)
    yield from each_way(feature, approve, approve_by_wire, cli=approve_by_command, console=approve_in_console)
    feature = Feature("resume", "Resuming an account, until its backlog is published", 100, "posts")
    yield from each_way(feature, resume, resume_by_wire, cli=resume_by_command)
    feature = Feature("cancel", "Cancelling a scheduled thread", 50, "posts", most=1000)
    yield from each_way(feature, cancel, cancel_by_wire, cli=cancel_by_command, console=cancel_in_console)
    feature = Feature("move", "Bringing scheduled posts forward, one by one", 20, "posts")
    yield from (Case(feature, door.name, partial(move, door)) for door in WIRES)
    feature = Feature("take-down", "Withdrawing a thread", 10, "posts", most=1000)
    yield from each_way(feature, take_down, take_down_by_wire, cli=take_down_by_command)
    feature = Feature("accounts", "Adding accounts one by one, then a post from each", 10, "accounts")
    puts = {"python": put_by_python, "asyncio": put_by_asyncio, "cli": put_by_command}
    yield from each_way(feature, accounts, put_by_wire, **puts)
