"""Tests of an installed `pubtx`, the first on PATH, and of what ships beside it. .ci/run runs them."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
PORTS, RESERVATIONS = iter(range(20000, 32000, 10)), ExitStack()
# pubtx refuses a new local ledger under it. The tests of that set it themselves.
os.environ.pop("CI", None)


def run(*command, code=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout


def until(holds):
    give_up = time.monotonic() + 600
    while not (result := holds()):
        assert time.monotonic() < give_up
        time.sleep(0.1)
    return result


def free_port():
    """It lies below those that the system hands out, so that no other program gets it before it is used."""
    for port in PORTS:
        with suppress(OSError):
            # A server binds its port seconds later. The UDP port of that number keeps another test run off it.
            RESERVATIONS.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise OSError("no port is free")


@pytest.fixture
def start(tmp_path):
    """Starts a program in the test's folder, and stops it afterwards."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, text=True, **options))
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture
def mock(start):
    """The mock's URL. Its config is in the test's folder."""
    ports = ["--listen", "127.0.0.1:0", "--pubtx-listen", "127.0.0.1:0"]
    return (
        start("pubtx", "mock", *ports, "--write-config", ".", stdout=subprocess.PIPE)
        .stdout.readline()
        .strip()
    )


@pytest.fixture
def serve(start, tmp_path):
    """Starts the server, and returns the log line with its addresses. A test that fails shows the log."""
    logs = []

    def serve(**variables):
        logs.append(tmp_path / f"serve-{len(logs)}.log")
        with logs[-1].open("w") as log:
            server = start("pubtx", "serve", stderr=log, env=os.environ | variables)

        def addresses():
            assert server.poll() is None
            return re.search(r'.*"grpc":.*\n', logs[-1].read_text())

        return json.loads(until(addresses)[0])

    yield serve
    for log in logs:
        print(log.read_text())
