"""What the tests of the clients share."""

import json
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

from conftest import run
from pubtx import Client, PublishRequest

MIB = 1 << 20


def post(intent_id, text="Hello", **fields):
    usual = {
        "provider": "listed",
        "target_account": "alice",
        "operation": "post",
        "params": {"board": "news"},
    }
    return PublishRequest(publish_intent_id=intent_id, payload=json.dumps({"text": text}), **usual | fields)


def script(mock, *creates):
    run("curl", "-fX", "PUT", f"{mock}/_mock/boards/news", "-d", json.dumps({"creates": creates}))


def texts(mock):
    return [each["text"] for each in json.load(urlopen(f"{mock}/_mock/posts?board=news"))["posts"]]


def from_now(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def connected_client(mock, serve):
    """For `pytest.fixture`."""
    with Client(serve()["grpc"]) as client:
        yield client
