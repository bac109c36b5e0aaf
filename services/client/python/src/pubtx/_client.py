"""The client that blocks: it runs each of the shared calls to its end."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, Concatenate, ParamSpec, Self, cast

from pubtx._blocking_link import BlockingLink
from pubtx._calls import Calls
from pubtx._link import Endpoint, FilePath, T

P = ParamSpec("P")


def _finish(work: Awaitable[T]) -> T:
    try:
        next(work.__await__())
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("a call has waited for something other than its link")


def _documented_as(call: Callable[..., Any], method: T) -> T:
    """With `functools.wraps`, a mock of the client would take its methods for coroutines."""
    for name in "__name__", "__doc__":
        setattr(method, name, getattr(call, name))
    vars(method)["__signature__"] = inspect.signature(call)
    return method


def _blocking(call: Callable[Concatenate[Calls, P], Awaitable[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **options: P.kwargs) -> T:
        return _finish(call(self._calls, *args, **options))

    return _documented_as(call, method)


def _iterating(
    call: Callable[Concatenate[Calls, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    def method(self: "Client", /, *args: P.args, **options: P.kwargs) -> Generator[T, None, None]:
        items = call(self._calls, *args, **options)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return _documented_as(call, method)


class Client:
    """Threads may share one, and it reconnects by itself. Each `patience` is in seconds."""

    def __init__(self, address: str, token: str | None = None, ca: FilePath | None = None) -> None:
        """`address` is host:port or a URL. https:// means TLS, as does `ca`, a PEM file to trust."""
        self._link = BlockingLink(Endpoint(address, token, ca))
        self._calls = Calls(self._link)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    ensure_published = _blocking(Calls.ensure_published)
    publish = _blocking(Calls.publish)
    publish_batch = _blocking(Calls.publish_batch)
    apply_plan = _blocking(Calls.apply_plan)
    upload = _blocking(Calls.upload)
    outcomes = _iterating(Calls.outcomes)
    get = _blocking(Calls.get)
    cancel = _blocking(Calls.cancel)
    put_account = _blocking(Calls.put_account)
    get_account = _blocking(Calls.get_account)
    delete_account = _blocking(Calls.delete_account)
    list_accounts = _iterating(Calls.list_accounts)
    watch_accounts = _iterating(Calls.watch_accounts)
