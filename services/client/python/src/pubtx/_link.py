"""What the calls need of the world. One link blocks its thread, and the other yields to asyncio."""

import os
from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

import grpc

from pubtx.v1.account_pb2_grpc import AccountServiceStub
from pubtx.v1.publish_pb2 import UploadFileRequest, UploadFileResponse
from pubtx.v1.publish_pb2_grpc import PublishServiceStub

Q = TypeVar("Q")
T = TypeVar("T")
FilePath: TypeAlias = str | os.PathLike[str]
Unary: TypeAlias = "Callable[[Stubs], grpc.UnaryUnaryMultiCallable[Q, T]]"
Streaming: TypeAlias = "Callable[[Stubs], grpc.UnaryStreamMultiCallable[Q, T]]"

OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.max_reconnect_backoff_ms", 2000),  # the default of two minutes outlasts most patience
    ("grpc.keepalive_time_ms", 20_000),  # an upload has no deadline to show that its server is gone
    ("grpc.http2.max_pings_without_data", 0),
]


class Endpoint:
    def __init__(self, address: str, token: str | None, ca: FilePath | None) -> None:
        scheme, _, self.target = address.rstrip("/").rpartition("://")
        if scheme not in ("", "http", "https"):
            raise ValueError(f"{address} is not host:port, or an http or https URL")
        if ca is not None and scheme == "http":
            raise ValueError(f"a CA is given, but {address} would be reached without TLS; write https://")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token is not one line of printable ASCII")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._ca, self._is_https = ca, scheme == "https"

    def read_credentials(self) -> grpc.ChannelCredentials | None:
        if self._ca is not None:
            return grpc.ssl_channel_credentials(Path(self._ca).read_bytes())
        return grpc.ssl_channel_credentials() if self._is_https else None

    def blocking_channel(self, credentials: grpc.ChannelCredentials | None) -> grpc.Channel:
        if credentials:
            return grpc.secure_channel(self.target, credentials, OPTIONS)
        return grpc.insecure_channel(self.target, OPTIONS)

    def asyncio_channel(self, credentials: grpc.ChannelCredentials | None) -> grpc.aio.Channel:
        if credentials:
            return grpc.aio.secure_channel(self.target, credentials, OPTIONS)
        return grpc.aio.insecure_channel(self.target, OPTIONS)


class Stubs:
    def __init__(self, channel: grpc.Channel) -> None:
        self.publishing, self.accounts = PublishServiceStub(channel), AccountServiceStub(channel)


class Link(Protocol):
    """A call is made once, and fails with `grpc.RpcError`."""

    async def call(self, method: "Unary[Q, T]", request: Q, timeout: float) -> T: ...

    def stream(self, method: "Streaming[Q, T]", request: Q) -> AsyncGenerator[T, None]: ...

    async def upload(self, messages: Iterator[UploadFileRequest]) -> UploadFileResponse: ...

    async def sleep(self, seconds: float) -> None: ...

    async def blocking(self, work: Callable[[], T]) -> T:
        """Runs work that holds up its thread, such as reading a file."""
