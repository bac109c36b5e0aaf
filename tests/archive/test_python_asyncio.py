"""What only the asyncio client promises. test_clients.py has the cases that all clients share."""

import asyncio
import inspect
import io
import threading

import pytest
from conftest import free_port
from pubtx import AsyncClient, Client, errors
from python_client import post, script, texts


def test_it_has_every_call_of_the_other():
    def calls(kind):
        return {name: inspect.signature(getattr(kind, name)) for name in dir(kind) if name[0] != "_"}

    assert calls(AsyncClient) == calls(Client)


def test_the_loop_runs_while_a_file_is_read(mock, serve):
    async def upload(client):
        loop = asyncio.get_running_loop()

        def after_a_turn_of_the_loop(work):
            def slow(*arguments):
                loop.call_soon_threadsafe((turned := threading.Event()).set)
                assert turned.wait(60)
                return work(*arguments)

            return slow

        stream = io.BytesIO(b"content")
        for name in "read", "seek", "tell":
            setattr(stream, name, after_a_turn_of_the_loop(getattr(stream, name)))
        async with client:
            return await client.upload(stream)

    # It is made before its loop, as a module's would be.
    assert asyncio.run(upload(AsyncClient(serve()["grpc"]))).size == len("content")


def test_a_waiting_call_holds_up_no_other_and_can_be_cancelled(mock, serve):
    async def publish(address):
        async with AsyncClient(address) as client, AsyncClient(f"127.0.0.1:{free_port()}") as unanswered:
            waiting = [asyncio.create_task(one.publish(post("a"), 600)) for one in [client, unanswered]]
            waiting.append(asyncio.create_task(unanswered.upload(io.BytesIO(b"x"), patience=600)))
            others = [post(f"b{n}", provider="keyed", params={"board": "other"}) for n in range(20)]
            await asyncio.gather(*map(client.ensure_published, others))
            for task in waiting:
                assert task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task

    script(mock, {"status": {"status": 429, "retry_after": 600}})
    asyncio.run(publish(serve()["grpc"]))
    assert texts(mock) == []


def test_an_upload_fails_with_its_own_cause(mock, serve, tmp_path):
    class Broken(io.BytesIO):
        def read(self, _):
            raise OSError("bad disk")

    async def upload(address):
        async with AsyncClient(address, "long-token-of-the-team") as client:
            with pytest.raises(OSError, match="bad disk"):
                await client.upload(Broken())
        async with AsyncClient(address, "other") as client:
            # The refusal races with the first write.
            for _ in range(30):
                with pytest.raises(errors.TokenRefused):
                    await client.upload(io.BytesIO(b"x"), patience=0)

    with (tmp_path / "pubtx.toml").open("a") as config:
        config.write("[callers.team]\ntoken.env = 'TOKEN'\naccounts = ['*/*']\n")
    asyncio.run(upload(serve(TOKEN="long-token-of-the-team")["grpc"]))
