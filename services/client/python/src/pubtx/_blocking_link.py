"""The link that blocks its thread. Its coroutines never suspend, so they need no event loop."""

import time
from collections.abc import AsyncGenerator, Callable, Iterator

from pubtx._link import Endpoint, Q, Streaming, Stubs, T, Unary
from pubtx.v1.publish_pb2 import UploadFileRequest, UploadFileResponse


class BlockingLink:
    def __init__(self, endpoint: Endpoint) -> None:
        self._channel = endpoint.blocking_channel(endpoint.read_credentials())
        self._stubs, self._metadata = Stubs(self._channel), endpoint.metadata

    def close(self) -> None:
        self._channel.close()

    async def call(self, method: "Unary[Q, T]", request: Q, timeout: float) -> T:
        return method(self._stubs)(request, timeout, self._metadata)

    async def stream(self, method: "Streaming[Q, T]", request: Q) -> AsyncGenerator[T, None]:
        call = method(self._stubs)(request, metadata=self._metadata)
        try:
            for message in call:
                yield message
        finally:
            call.cancel()

    async def upload(self, messages: Iterator[UploadFileRequest]) -> UploadFileResponse:
        return self._stubs.publishing.UploadFile(messages, metadata=self._metadata)

    async def sleep(self, seconds: float) -> None:
        await self.blocking(lambda: time.sleep(seconds))

    async def blocking(self, work: Callable[[], T]) -> T:
        return work()
