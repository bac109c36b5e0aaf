"""The client for asyncio."""

from typing import Self

from pubtx._asyncio_link import AsyncioLink
from pubtx._calls import Calls
from pubtx._link import Endpoint, FilePath


class AsyncClient(Calls):
    """The tasks of one event loop may share it, and it reconnects by itself. Each `patience` is in seconds."""

    _link: AsyncioLink

    def __init__(self, address: str, token: str | None = None, ca: FilePath | None = None) -> None:
        """As for `Client`."""
        super().__init__(AsyncioLink(Endpoint(address, token, ca)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._link.close()
