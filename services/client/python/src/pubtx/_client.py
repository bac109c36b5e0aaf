"""The connection and its calls."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Self

import grpc

from pubtx import _upload
from pubtx._retry import is_transient, repeat
from pubtx.errors import AccountNotFound, from_outcome, from_rpc_error
from pubtx.v1 import account_pb2
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1.account_pb2 import Account
from pubtx.v1.account_pb2_grpc import AccountServiceStub
from pubtx.v1.publish_pb2_grpc import PublishServiceStub
from pubtx.v1.transaction_pb2 import OUTCOME_PUBLISHED, File, Transaction

LONGEST_WAIT = 20  # of one call, so that a dead replica is noticed
FIRST_WAIT = 0.25  # of the call that records, which has to be repeated until it has answered
LONGEST_PATIENCE = 10**9  # that fits a Duration, as infinity does not
CALL_SLACK = 10  # what a call gets on top of its wait
BETWEEN_WATCHES = 1
OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.max_reconnect_backoff_ms", 2000),  # the default of two minutes outlasts most patience
    ("grpc.keepalive_time_ms", 20_000),  # an upload has no deadline to show that its server is gone
    ("grpc.http2.max_pings_without_data", 0),
]


class Client:
    """Threads may share one, and it reconnects by itself. Each `patience` is in seconds."""

    def __init__(
        self, address: str, token: str | None = None, ca: str | os.PathLike[str] | None = None
    ) -> None:
        """`address` is host:port or a URL. https:// means TLS, as does `ca`, a PEM file to trust."""
        scheme, _, target = address.rstrip("/").rpartition("://")
        if scheme not in ("", "http", "https"):
            raise ValueError(f"{address} is not host:port, or an http or https URL")
        if ca is not None and scheme == "http":
            raise ValueError(f"a CA is given, but {address} would be reached without TLS; write https://")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token is not one line of printable ASCII")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        if ca is not None or scheme == "https":
            credentials = grpc.ssl_channel_credentials(None if ca is None else Path(ca).read_bytes())
            self._channel = grpc.secure_channel(target, credentials, OPTIONS)
        else:
            self._channel = grpc.insecure_channel(target, OPTIONS)
        self._stub = PublishServiceStub(self._channel)
        self._accounts = AccountServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def ensure_published(self, request: pb.PublishRequest, patience: float = 60) -> Transaction:
        """Returns the transaction only if it is published. Any other outcome raises an `OutcomeError`."""
        transaction = self.publish(request, patience)
        if transaction.outcome != OUTCOME_PUBLISHED:
            raise from_outcome(transaction)
        return transaction

    def publish(self, request: pb.PublishRequest, patience: float = 60) -> Transaction:
        """Waits until the server says that it is at rest. The request's `wait` and `patience` are not used."""
        sent = _without_wait(request)

        def submit(left: float) -> pb.WaitTransactionsResponse:
            answer = self._stub.Publish(sent, _set_wait(sent, left, FIRST_WAIT), self._metadata)
            return pb.WaitTransactionsResponse(transactions=[answer.transaction], at_rest=answer.at_rest)

        return self._until_at_rest(submit, patience)[0]

    def publish_batch(self, requests: Iterable[pb.PublishRequest], patience: float = 60) -> list[Transaction]:
        """Records all or none, and waits as `publish` does. The transactions are in the requests' order."""
        sent = pb.BatchPublishRequest(requests=map(_without_wait, requests))

        def submit(left: float) -> pb.WaitTransactionsResponse:
            answer = self._stub.BatchPublish(sent, _set_wait(sent, left, FIRST_WAIT), self._metadata)
            transactions = [each.transaction for each in answer.responses]
            return pb.WaitTransactionsResponse(transactions=transactions, at_rest=answer.at_rest)

        return self._until_at_rest(submit, patience)

    def _until_at_rest(
        self, submit: Callable[[float], pb.WaitTransactionsResponse], patience: float
    ) -> list[Transaction]:
        """What is recorded is followed by id: a ledger that has lost it would take a repeat for new."""
        recorded = pb.WaitTransactionsRequest()

        def call(left: float) -> pb.WaitTransactionsResponse:
            if recorded.publish_transaction_ids:
                return self._stub.WaitTransactions(
                    recorded, _set_wait(recorded, left, LONGEST_WAIT), self._metadata
                )
            answer = submit(left)
            recorded.publish_transaction_ids.extend(one.publish_transaction_id for one in answer.transactions)
            return answer

        return list(repeat(call, patience, lambda answer: answer.at_rest).transactions)

    def upload(
        self,
        source: str | os.PathLike[str] | IO[bytes],
        *,
        name: str = "",
        media_type: str = "",
        patience: float = 60,
    ) -> File:
        """Stores a file, or the rest of a stream. One that cannot seek is tried only once."""
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as stream:
                return self.upload(stream, name=name, media_type=media_type, patience=patience)
        path = getattr(source, "name", None)
        name = name or (os.path.basename(path) if isinstance(path, str) else "file")
        start = source.tell() if source.seekable() else None

        def call(_: float) -> pb.UploadFileResponse:
            if start is not None:
                source.seek(start)
            return _upload.send(source, partial(self._stub.UploadFile, metadata=self._metadata))

        stored = repeat(call, 0 if start is None else patience)
        media_type = media_type or _upload.media_type_of(name)
        return File(digest=stored.digest, name=name, media_type=media_type, size=stored.size)

    def get(self, transaction_id: str = "", *, intent_id: str = "", patience: float = 60) -> Transaction:
        """The transaction as it is now, by either id."""
        if bool(transaction_id) == bool(intent_id):
            raise ValueError("give either transaction_id or intent_id")
        key = {"publish_intent_id": intent_id} if intent_id else {"publish_transaction_id": transaction_id}
        sent = pb.GetTransactionRequest(**key)
        return repeat(
            lambda _: self._stub.GetTransaction(sent, CALL_SLACK, self._metadata), patience
        ).transaction

    def cancel(self, transaction_id: str, patience: float = 60) -> pb.CancelTransactionResponse:
        """Stops further sends. It never undoes an effect, so read the answer's `outcome`."""
        sent = pb.CancelTransactionRequest(publish_transaction_id=transaction_id)
        return repeat(lambda _: self._stub.CancelTransaction(sent, CALL_SLACK, self._metadata), patience)

    def put_account(self, request: account_pb2.PutAccountRequest, patience: float = 60) -> Account:
        """Adds a stored account, or gives it a new secret."""
        return repeat(
            lambda _: self._accounts.PutAccount(request, CALL_SLACK, self._metadata), patience
        ).account

    def get_account(self, provider: str, name: str, patience: float = 60) -> Account:
        sent = account_pb2.GetAccountRequest(provider=provider, target_account=name)
        return repeat(lambda _: self._accounts.GetAccount(sent, CALL_SLACK, self._metadata), patience).account

    def delete_account(self, provider: str, name: str, patience: float = 60) -> None:
        """One that is not there is no error, since a call whose answer was lost may have deleted it."""
        sent = account_pb2.DeleteAccountRequest(provider=provider, target_account=name)
        with suppress(AccountNotFound):
            repeat(lambda _: self._accounts.DeleteAccount(sent, CALL_SLACK, self._metadata), patience)

    def list_accounts(
        self, provider: str, *, needs_credential: bool = False, patience: float = 60
    ) -> Iterator[Account]:
        """By name. The patience is for each page."""
        health = Account.HEALTH_NEEDS_CREDENTIAL if needs_credential else Account.HEALTH_UNSPECIFIED
        sent = account_pb2.ListAccountsRequest(provider=provider, health=health, page_size=1000)
        while True:
            page = repeat(lambda _: self._accounts.ListAccounts(sent, CALL_SLACK, self._metadata), patience)
            yield from page.accounts
            if not page.next_page_token:
                return
            sent.page_token = page.next_page_token

    def watch_accounts(self, provider: str, patience: float = 60) -> Iterator[Account]:
        """Each account that needs a credential, now or later. After a break it starts over."""
        sent = account_pb2.WatchAccountsRequest(provider=provider)
        while True:
            # A sound stream can be silent for ever, so the patience is spent on a call that answers.
            next(self.list_accounts(provider, needs_credential=True, patience=patience), None)
            stream = self._accounts.WatchAccounts(sent, metadata=self._metadata)
            try:
                yield from (each.account for each in stream)
            except grpc.RpcError as cause:
                if not is_transient(error := from_rpc_error(cause)):
                    raise error from None
            finally:
                stream.cancel()
            time.sleep(BETWEEN_WATCHES)


def _without_wait(request: pb.PublishRequest) -> pb.PublishRequest:
    if request.validate_only:
        raise ValueError("validate_only gives no transaction; use the generated stub for it")
    copy = pb.PublishRequest()
    copy.CopyFrom(request)
    copy.ClearField("wait")
    copy.ClearField("patience")
    return copy


def _set_wait(
    request: pb.PublishRequest | pb.BatchPublishRequest | pb.WaitTransactionsRequest,
    left: float,
    longest: float,
) -> float:
    """Returns the call's timeout."""
    wait = min(left, longest)
    request.wait.FromMilliseconds(int(wait * 1000))
    request.patience.FromMilliseconds(int(min(left, LONGEST_PATIENCE) * 1000))
    return wait + CALL_SLACK
