"""A real server as a provider, behind `pubtx mock` or a proxy that can hold a write back.

The mock's `late_commit` goes by the clock alone, so it cannot make a write land just before a chosen request.
"""

import json
import re
import ssl
import threading
import time
from collections import deque
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from conftest import PROJECT, run
from stand_in import stand_in
from test_example_profiles import server

SETTLE = 1  # seconds
LOSE_REQUEST, LOSE_RESPONSE, DELAY = "lose the request", "lose the response", "delay the request"
SCRIPTS = {"matrix": "synapse", "kubernetes": "kube"}
# Their creates declare no `settle`, so a lost answer would hold the next change.
NO_SETTLE = {"matrix": "message", "bluesky": "post", "s3": "object"}
HEAD_OF_CONFIG = """
    server.listen = "127.0.0.1:0"
    ledger = { url = "sqlite://pubtx.db", skew = "50ms" }
"""


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        is_write = self.command not in ("GET", "HEAD") and not self.path.endswith("createSession")
        if not (answer := self.server.handle((self.command, self.path, body, dict(self.headers)), is_write)):
            return
        response, content = answer
        with suppress(ConnectionError):
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = relay


class DelayingProxy(ThreadingHTTPServer):
    """Each write meets the next of `faults`."""

    def __init__(self, facts):
        super().__init__(("127.0.0.1", 0), Relay)
        self.facts, self.lock, self.url = facts, threading.Lock(), f"http://127.0.0.1:{self.server_port}"
        self.faults, self.writes, self.delayed = deque(), [], None
        self.last_fault = None

    def handle(self, request, is_write):
        with self.lock:
            # It lands as late as `settle` allows: no request could have seen it land at the last moment.
            # It also waits for the resend, which a slow machine would otherwise be spared.
            if (
                self.delayed
                and time.monotonic() >= self.delayed[0]
                and (is_write or self.last_fault != DELAY)
            ):
                self.land()
            if not is_write:
                return self.forward(request)
            self.writes.append(request[:2])
            self.last_fault = fault = self.faults.popleft() if self.faults else None
            if fault == DELAY:
                self.delayed = time.monotonic() + SETTLE, request
            answer = None if fault in (DELAY, LOSE_REQUEST) else self.forward(request)
            return None if fault else answer

    def land(self):
        if self.delayed:
            self.forward(self.delayed[1])
            self.delayed = None

    def forward(self, request):
        address = urlsplit(self.facts["BASE_URL"]).netloc
        if "CA" in self.facts:
            upstream = HTTPSConnection(address, context=ssl.create_default_context(cafile=self.facts["CA"]))
        else:
            upstream = HTTPConnection(address)
        with closing(upstream):
            upstream.request(*request)
            response = upstream.getresponse()
            return response, response.read()


class Provider:
    """`name` is that of a built-in profile."""

    def __init__(self, name, facts, proxy):
        self.name, self.facts, self.proxy = name, facts, proxy

    def ask(self, path, method="GET", body=None, token="TOKEN"):
        """The server's own answer, past the proxy. `None` says that it has no such thing."""
        facts, secret = self.facts, self.facts[token]
        options = {
            "bluesky": [],
            "kubernetes": ["--oauth2-bearer", secret, "--cacert", facts.get("CA")],
            "s3": ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"alice:{secret}"],
            "wordpress": ["--user", secret],
        }.get(self.name, ["--oauth2-bearer", secret])
        options += [] if body is None else ["--json", json.dumps(body)]
        printed = run("curl", "-sS", "-X", method, "-w", "%{http_code}", *options, facts["BASE_URL"] + path)
        text, status = printed[:-3], int(printed[-3:])
        if status == 404 or "RecordNotFound" in text:
            return None
        assert status < 300, text
        return json.loads(text) if text.startswith(("{", "[")) else text

    def configure(self, folder, more=""):
        """Its part of a config in `folder`, with the account `alice` and a short `settle`."""
        name, secret = self.name, self.facts["TOKEN"]
        profile = (PROJECT / f"adapters/http/profiles/{name}.toml").read_text()
        # A slow machine must not turn an answer into a timeout.
        profile = re.sub(r'(?m)^timeout = "\w+"', 'timeout = "60s"', profile)
        (folder / f"{name}.toml").write_text(re.sub(r'(?m)^settle = "\w+"', f'settle = "{SETTLE}s"', profile))
        if name == "s3":
            secret = json.dumps({"access_key_id": "alice", "secret_access_key": secret})
        (folder / f"{name}.secret").write_text(secret)
        if name in NO_SETTLE:
            more += f'\noverrides.{NO_SETTLE[name]}.settle = "{SETTLE}s"'
        account = {"matrix": "@alice:localhost", "wordpress": "2"}.get(name, self.facts.get("DID", "alice"))
        return f"""
            [providers.{name}]
            profile = "{name}.toml"
            base_url = "{self.proxy.url}"
            provenance.valid_for = "100years"
            accounts.alice = {{ id = "{account}", secret.file = "{name}.secret" }}
            budget = {{ initial_backoff = "20ms", max_backoff = "500ms" }}
            limits = {{ create_rate = "100/s", create_burst = 100 }}
            breaker.failures = 100
            {more}
        """


def real_server(name):
    return server(f"{SCRIPTS.get(name, name)}.sh")


@contextmanager
def faulty_provider(name):
    with real_server(name) as facts, stand_in("--upstream", facts["BASE_URL"]) as mock:
        yield Provider(name, facts, mock)


@contextmanager
def delayed_provider(name):
    with real_server(name) as facts, DelayingProxy(facts) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield Provider(name, facts, proxy)
        finally:
            proxy.shutdown()
