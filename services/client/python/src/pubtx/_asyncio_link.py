"""The link that yields to asyncio."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import NamedTuple, cast

import grpc

from pubtx._link import Endpoint, Q, Streaming, Stubs, T, Unary
from pubtx.v1.publish_pb2 import UploadFileRequest, UploadFileResponse


class Channels(NamedTuple):
    calls: Stubs
    # On grpc.aio, a write that races with a refusal replaces it with INTERNAL, which would be retried.
    uploads: Stubs


class AsyncioLink:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._metadata = endpoint, endpoint.metadata
        self._opening, self._closing = asyncio.Lock(), AsyncExitStack()
        self._channels: Channels | None = None

    async def _open(self) -> Channels:
        """A channel belongs to the loop that opens it, and the client may be made before that runs."""
        async with self._opening:
            if self._channels is None:
                credentials = await self.blocking(self._endpoint.read_credentials)
                calls = await self._closing.enter_async_context(self._endpoint.asyncio_channel(credentials))
                uploads = self._endpoint.blocking_channel(credentials)
                self._closing.push_async_callback(self.blocking, uploads.close)
                # Either kind of channel takes the same stubs. Each call below is cast back.
                self._channels = Channels(Stubs(cast(grpc.Channel, calls)), Stubs(uploads))
            return self._channels

    async def close(self) -> None:
        async with self._opening:
            await self._closing.aclose()

    async def call(self, method: "Unary[Q, T]", request: Q, timeout: float) -> T:
        send = cast("grpc.aio.UnaryUnaryMultiCallable[Q, T]", method((await self._open()).calls))
        return await send(request, timeout=timeout, metadata=self._metadata)

    async def stream(self, method: "Streaming[Q, T]", request: Q) -> AsyncGenerator[T, None]:
        send = cast("grpc.aio.UnaryStreamMultiCallable[Q, T]", method((await self._open()).calls))
        call = send(request, metadata=self._metadata)
        try:
            async for message in call:
                yield message
        finally:
            call.cancel()

    async def upload(self, messages: Iterator[UploadFileRequest]) -> UploadFileResponse:
        call = (await self._open()).uploads.publishing.UploadFile.future(messages, metadata=self._metadata)
        ended = Future[None]()
        ended.set_running_or_notify_cancel()
        call.add_done_callback(lambda _: ended.set_result(None))
        try:
            await asyncio.wrap_future(ended)
            return call.result()
        finally:
            call.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def blocking(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)
