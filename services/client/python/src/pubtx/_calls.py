"""Every call, written once for both clients. It waits only through its link."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from io import FileIO
from typing import IO

import grpc

from pubtx._link import FilePath, Link, Q, T, Unary
from pubtx._requests import AnyRequest, message_of, step_of
from pubtx._retry import is_transient, repeat
from pubtx._upload import Attempt, media_type_of
from pubtx.errors import AccountNotFound, PlanStopped, from_outcome, from_rpc_error
from pubtx.v1 import account_pb2
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1.account_pb2 import Account
from pubtx.v1.transaction_pb2 import OUTCOME_PUBLISHED, File, Transaction

LONGEST_WAIT = 20  # of one call, so that a dead replica is noticed
FIRST_WAIT = 0.25  # of the call that records, which has to be repeated until it has answered
LONGEST_PATIENCE = 10**9  # that fits a Duration, as infinity does not
CALL_SLACK = 10  # what a call gets on top of its wait
PLAN_SLACK = 300  # pruning a long plan is many writes
BETWEEN_WATCHES = 1


class Calls:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def ensure_published(self, request: AnyRequest, patience: float = 60) -> Transaction:
        """Returns the transaction only if it is published. Any other outcome raises an `OutcomeError`."""
        transaction = await self.publish(request, patience)
        if transaction.outcome != OUTCOME_PUBLISHED:
            raise from_outcome(transaction)
        return transaction

    async def publish(self, request: AnyRequest, patience: float = 60) -> Transaction:
        """Waits until the server says that it is at rest. The request's `wait` and `patience` are not used."""
        sent = message_of(request)

        async def submit(left: float) -> pb.WaitTransactionsResponse:
            timeout = _set_wait(sent, left, FIRST_WAIT) + CALL_SLACK
            answer = await self._link.call(lambda to: to.publishing.Publish, sent, timeout)
            return pb.WaitTransactionsResponse(transactions=[answer.transaction], at_rest=answer.at_rest)

        return (await self._until_at_rest(submit, patience)).transactions[0]

    async def publish_batch(self, requests: Iterable[AnyRequest], patience: float = 60) -> list[Transaction]:
        """Records all or none, and waits as `publish` does. The transactions are in the requests' order."""
        sent = pb.BatchPublishRequest(requests=[message_of(one) for one in requests])

        async def submit(left: float) -> pb.WaitTransactionsResponse:
            timeout = _set_wait(sent, left, FIRST_WAIT) + CALL_SLACK
            answer = await self._link.call(lambda to: to.publishing.BatchPublish, sent, timeout)
            transactions = [each.transaction for each in answer.responses]
            return pb.WaitTransactionsResponse(transactions=transactions, at_rest=answer.at_rest)

        return list((await self._until_at_rest(submit, patience)).transactions)

    async def apply_plan(
        self,
        plan: str,
        steps: Iterable[AnyRequest | pb.PlanStep],
        *,
        amend: bool = False,
        prune: bool = False,
        keep: bool = False,
        allow_past: bool = False,
        patience: float = 60,
    ) -> pb.ApplyPlanResponse:
        """Makes what is recorded agree with the steps, and waits as `publish` does. Or raises `PlanStopped`."""
        sent = pb.ApplyPlanRequest(plan=plan, amend=amend, prune=prune, keep=keep, allow_past=allow_past)
        sent.steps.extend(step_of(one) for one in steps)
        applied = pb.ApplyPlanResponse()

        def followed() -> list[Transaction]:
            return [step.transaction for step in applied.steps if step.HasField("transaction")]

        async def submit(left: float) -> pb.WaitTransactionsResponse:
            nonlocal applied
            timeout = _set_wait(sent, left, FIRST_WAIT) + PLAN_SLACK
            applied = await self._link.call(lambda to: to.publishing.ApplyPlan, sent, timeout)
            if applied.stopped:
                raise PlanStopped(applied)
            return pb.WaitTransactionsResponse(
                transactions=followed(), at_rest=applied.at_rest or not followed(), blockers=applied.blockers
            )

        latest = await self._until_at_rest(submit, patience)
        for earlier, transaction in zip(followed(), latest.transactions, strict=True):
            earlier.CopyFrom(transaction)
        applied.at_rest = latest.at_rest
        del applied.blockers[:]
        applied.blockers.extend(latest.blockers)
        return applied

    async def _until_at_rest(
        self, submit: Callable[[float], Awaitable[pb.WaitTransactionsResponse]], patience: float
    ) -> pb.WaitTransactionsResponse:
        """What is recorded is followed by id: a ledger that has lost it would take a repeat for new."""
        recorded = pb.WaitTransactionsRequest()

        async def call(left: float) -> pb.WaitTransactionsResponse:
            if recorded.publish_transaction_ids:
                timeout = _set_wait(recorded, left, LONGEST_WAIT) + CALL_SLACK
                return await self._link.call(lambda to: to.publishing.WaitTransactions, recorded, timeout)
            answer = await submit(left)
            recorded.publish_transaction_ids.extend(one.publish_transaction_id for one in answer.transactions)
            return answer

        return await repeat(self._link, call, patience, lambda answer: answer.at_rest)

    async def upload(
        self, source: FilePath | IO[bytes], *, name: str = "", media_type: str = "", patience: float = 60
    ) -> File:
        """Stores a file, or the rest of a stream. One that cannot seek is tried only once."""
        blocking = self._link.blocking
        if isinstance(source, str | os.PathLike):
            stream = await blocking(lambda: FileIO(os.fspath(source)))
            try:
                return await self.upload(stream, name=name, media_type=media_type, patience=patience)
            finally:
                await blocking(stream.close)
        path = getattr(source, "name", None)
        name = name or (os.path.basename(path) if isinstance(path, str) else "file")
        start = await blocking(lambda: source.tell() if source.seekable() else None)

        async def call(_: float) -> pb.UploadFileResponse:
            if start is not None:
                await blocking(lambda: source.seek(start))
            attempt = Attempt(source)
            try:
                return await self._link.upload(attempt.messages())
            finally:
                await blocking(attempt.end)

        stored = await repeat(self._link, call, 0 if start is None else patience)
        media_type = media_type or await blocking(lambda: media_type_of(name))
        return File(digest=stored.digest, name=name, media_type=media_type, size=stored.size)

    async def outcomes(
        self, cursor: str | None = None, patience: float = 60
    ) -> AsyncGenerator[pb.WatchOutcomesResponse, None]:
        """Each entry into a held or final state after `cursor`, or from the oldest. Each break has the patience."""
        sent = pb.WatchOutcomesRequest(cursor=cursor or "", from_start=not cursor)

        async def connect(_: float) -> AsyncGenerator[pb.WatchOutcomesResponse, None]:
            stream = self._link.stream(lambda to: to.publishing.WatchOutcomes, sent)
            # The first message comes at once, and has only a cursor.
            if first := await anext(stream, None):
                sent.cursor, sent.from_start = first.cursor, False
            return stream

        while True:
            async with aclosing(self._until_broken(await repeat(self._link, connect, patience))) as stream:
                async for each in stream:
                    sent.cursor = each.cursor
                    if each.HasField("transaction"):
                        yield each

    async def _until_broken(self, stream: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Ends, after a pause, when it is worth connecting again."""
        try:
            async with aclosing(stream):
                async for message in stream:
                    yield message
        except grpc.RpcError as cause:
            if not is_transient(error := from_rpc_error(cause)):
                raise error from None
        await self._link.sleep(BETWEEN_WATCHES)

    async def _ask(self, method: "Unary[Q, T]", request: Q, patience: float) -> T:
        return await repeat(self._link, lambda _: self._link.call(method, request, CALL_SLACK), patience)

    async def get(
        self, transaction_id: str = "", *, intent_id: str = "", patience: float = 60
    ) -> Transaction:
        """The transaction as it is now, by either id."""
        if bool(transaction_id) == bool(intent_id):
            raise ValueError("give either transaction_id or intent_id")
        key = {"publish_intent_id": intent_id} if intent_id else {"publish_transaction_id": transaction_id}
        sent = pb.GetTransactionRequest(**key)
        return (await self._ask(lambda to: to.publishing.GetTransaction, sent, patience)).transaction

    async def cancel(self, transaction_id: str, patience: float = 60) -> pb.CancelTransactionResponse:
        """Stops further sends. It never undoes an effect, so read the answer's `outcome`."""
        sent = pb.CancelTransactionRequest(publish_transaction_id=transaction_id)
        return await self._ask(lambda to: to.publishing.CancelTransaction, sent, patience)

    async def put_account(self, request: account_pb2.PutAccountRequest, patience: float = 60) -> Account:
        """Adds a stored account, or gives it a new secret."""
        return (await self._ask(lambda to: to.accounts.PutAccount, request, patience)).account

    async def get_account(self, provider: str, name: str, patience: float = 60) -> Account:
        sent = account_pb2.GetAccountRequest(provider=provider, target_account=name)
        return (await self._ask(lambda to: to.accounts.GetAccount, sent, patience)).account

    async def delete_account(self, provider: str, name: str, patience: float = 60) -> None:
        """One that is not there is no error, since a call whose answer was lost may have deleted it."""
        sent = account_pb2.DeleteAccountRequest(provider=provider, target_account=name)
        with suppress(AccountNotFound):
            await self._ask(lambda to: to.accounts.DeleteAccount, sent, patience)

    async def list_accounts(
        self, provider: str, *, needs_credential: bool = False, patience: float = 60
    ) -> AsyncGenerator[Account, None]:
        """By name. The patience is for each page."""
        health = Account.HEALTH_NEEDS_CREDENTIAL if needs_credential else Account.HEALTH_UNSPECIFIED
        sent = account_pb2.ListAccountsRequest(provider=provider, health=health, page_size=1000)
        while True:
            page = await self._ask(lambda to: to.accounts.ListAccounts, sent, patience)
            for account in page.accounts:
                yield account
            if not page.next_page_token:
                return
            sent.page_token = page.next_page_token

    async def watch_accounts(self, provider: str, patience: float = 60) -> AsyncGenerator[Account, None]:
        """Each account that needs a credential, now or later. After a break it starts over."""
        sent = account_pb2.WatchAccountsRequest(provider=provider)
        probe = account_pb2.ListAccountsRequest(provider=provider, page_size=1)
        while True:
            # A sound stream can be silent for ever, so the patience is spent on a call that answers.
            await self._ask(lambda to: to.accounts.ListAccounts, probe, patience)
            watch = self._link.stream(lambda to: to.accounts.WatchAccounts, sent)
            async with aclosing(self._until_broken(watch)) as stream:
                async for each in stream:
                    yield each.account


def _set_wait(
    request: pb.PublishRequest | pb.BatchPublishRequest | pb.ApplyPlanRequest | pb.WaitTransactionsRequest,
    left: float,
    longest: float,
) -> float:
    """Returns the wait."""
    wait = min(left, longest)
    request.wait.FromMilliseconds(int(wait * 1000))
    request.patience.FromMilliseconds(int(min(left, LONGEST_PATIENCE) * 1000))
    return wait
