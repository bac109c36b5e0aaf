"""Uploads through the Python package, as far as the provider."""

import hashlib
import io
import json
import os
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pubtx import PublishRequest
from pubtx.v1 import transaction_pb2 as tx
from python_client import MIB, connected_client

client = pytest.fixture(connected_client)
ASSETS = """
provenance = { source = "this test", checked = "2020-01-01", valid_for = "100years" }

[operations.asset.create]
method = "POST"
path = "/assets?name={file.content.name}"
encoding = "raw"
files = ["content"]
timeout = "10s"
id = "/id"

[operations.asset.read_back]
path = "/assets/{id}"
account = "/author"
files.content = { sha256 = "/sha256" }
"""


@pytest.fixture
def assets(mock, tmp_path):
    """Adds a provider that takes files, and returns what it holds. Name it before `client`."""
    held = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            held.append((self.path, self.headers["content-type"], body))
            self.answer(len(held))

        def do_GET(self):
            self.answer(int(self.path.split("/")[-1]))

        def answer(self, number):
            digest = hashlib.sha256(held[number - 1][2]).hexdigest()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"id": number, "author": "alice", "sha256": digest}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        (tmp_path / "assets.toml").write_text(ASSETS)
        with (tmp_path / "pubtx.toml").open("a") as config:
            config.write("[providers.assets]\nprofile = 'assets.toml'\naccounts.alice.id = 'alice'\n")
            config.write(f"base_url = 'http://127.0.0.1:{server.server_port}'\n")
        threading.Thread(target=server.serve_forever).start()
        yield held
        server.shutdown()


def test_uploads_reach_the_provider_whole(assets, client, tmp_path):
    content = os.urandom(5 * MIB + 1)
    (tmp_path / "cat.png").write_bytes(content)
    files = [client.upload(tmp_path / "cat.png"), client.upload(io.BytesIO(b"tar"), name="a.tar.gz")]
    for file in files:
        request = PublishRequest(
            publish_intent_id=file.name,
            provider="assets",
            target_account="alice",
            operation="asset",
            files={"content": file},
        )
        assert client.publish(request).state == tx.STATE_VERIFIED
    assert assets == [
        ("/assets?name=cat.png", "image/png", content),
        ("/assets?name=a.tar.gz", "application/gzip", b"tar"),
    ]


def test_an_upload_takes_little_memory(client, tmp_path):
    with (tmp_path / "big").open("wb") as big:
        big.truncate(48 * MIB)
    tracemalloc.start()
    size = client.upload(tmp_path / "big").size
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size == 48 * MIB
    assert peak < 10 * MIB
