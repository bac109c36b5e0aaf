"""Every call is safe to repeat, so waiting and retrying are the same loop."""

import random
import time
from collections.abc import Awaitable, Callable

import grpc

from pubtx._link import Link, T
from pubtx.errors import (
    FileStoreFull,
    NoAnswer,
    PubtxError,
    QuotaExceeded,
    TransactionForgotten,
    from_rpc_error,
)


async def repeat(
    link: Link,
    call: Callable[[float], Awaitable[T]],
    patience: float,
    is_done: Callable[[T], bool] = lambda _: True,
) -> T:
    """Calls with the seconds that are left, until an answer is done. Otherwise returns the latest one."""
    give_up, pause = time.monotonic() + patience, 0.1
    latest: T | None = None
    while True:
        try:
            latest = await call(max(give_up - time.monotonic(), 0))
            if is_done(latest) or time.monotonic() >= give_up:
                return latest
        except grpc.RpcError as cause:
            error = from_rpc_error(cause)
            if not is_transient(error) or time.monotonic() >= give_up:
                # An intent that is known to be recorded goes on, whatever becomes of the wait for it.
                if latest is not None and not isinstance(error, TransactionForgotten):
                    return latest
                raise error from None
        await link.sleep(max(min(pause * random.uniform(0.75, 1), give_up - time.monotonic()), 0))
        pause = min(pause * 2, 2)


def is_transient(error: PubtxError) -> bool:
    busy = error.code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)
    return isinstance(error, NoAnswer) or (busy and not isinstance(error, FileStoreFull | QuotaExceeded))
