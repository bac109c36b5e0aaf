"""A provider whose posts a test can inspect, and a pubtx that publishes to it."""

import json
import os
import re
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

from conftest import until

RULES = """rules = [
  { status = [422], means = "rejected" },
  { status = [401], means = "unauthorized" },
  { status = [429], means = "throttled" },
]"""
PROFILE = f"""
description = "The tests' board"
provenance = {{ source = "board.py", checked = "2020-01-01", valid_for = "100years" }}
auth = {{ header = "Authorization", value = "Bearer {{secret}}" }}

[operations.post]
outputs = {{ url = "/url" }}
marker.field = "/marker"
lookup = {{ path = "/posts", items = "/items", single_page = true, lag = "10ms" }}
amend = {{ method = "PATCH", path = "/posts/{{id}}", settle = "100ms", refuse = ["/slug"] }}

[operations.post.create]
method = "POST"
path = "/posts"
timeout = "60s"
settle = "100ms"
id = "/id"
{RULES}

[operations.post.read_back]
path = "/posts/{{id}}"
account = "/author"
compare = [{{ sent = "/text", read = "/text" }}, {{ sent = "/title", read = "/title", optional = true }}]

[operations.post.withdraw]
method = "DELETE"
path = "/posts/{{id}}"
settle = "100ms"
gone = [{{ status = [404] }}]
witness = "/me"
"""
CALLERS = {
    "author": 'accounts = ["*/*"]',
    "editor": 'accounts = ["*/*"], operator = true, payloads = true',
}
MAX_TITLE = 20
LOSE_RESPONSE = "lose the response"


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if answer := self.server.answer(self.command, self.path, self.headers, body):
            content = json.dumps(answer[1]).encode()
            with suppress(ConnectionError):
                self.send_response_only(answer[0])
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", len(content))
                self.end_headers()
                self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = serve


class Board(ThreadingHTTPServer):
    """`fault` sees each method and path, and may give a status to refuse it with, or LOSE_RESPONSE."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.writes, self.ids, self.fault = {}, [], count(1), lambda method, path: None
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def texts(self):
        with self.lock:
            return sorted(post["text"] for post in self.posts.values())

    def answer(self, method, path, headers, body):
        with self.lock:
            if method != "GET":
                self.writes.append((method, path, body))
            fault = self.fault(method, path)
            if isinstance(fault, int):
                return fault, {"error": "refused"}
            answer = self.act(method, path, headers["Authorization"].split("-")[-1], body)
            return None if fault else answer

    def act(self, method, path, author, body):
        url = urlsplit(path)
        kind, _, number = url.path[1:].partition("/")
        if kind == "me":
            return 200, {"id": author}
        held = self.posts
        if method == "POST":
            number, fields = str(next(self.ids)), json.loads(body) | dict(parse_qsl(url.query))
            if "title" in fields:
                fields["title"] = fields["title"][:MAX_TITLE]
            held[number] = fields | {"author": author, "id": number, "url": f"{self.url}/posts/{number}"}
            return 201, held[number]
        if not number:
            return 200, {"items": list(held.values())}
        if number not in held:
            return 404, {"error": "not found"}
        if method == "PATCH":
            held[number] |= json.loads(body)
        return 200, held.pop(number) if method == "DELETE" else held[number]


def path_of(method):
    service = "OperatorService" if re.search("History|Status|Audit", method) else "PublishService"
    return f"/pubtx.v1.{service}/{method}"


def intent(name):
    target = {"provider": "news", "targetAccount": "alice", "operation": "post"}
    return {"publishIntentId": name, "payload": {"text": name}, "wait": "60s"} | target


def named(transaction):
    return {"publishTransactionId": transaction["publishTransactionId"]}


def standing(transaction):
    state, reason = transaction["state"], transaction["reason"]
    return f"{state.removeprefix('STATE_')} {reason.removeprefix('REASON_')}".removesuffix(" UNSPECIFIED")


class Pubtx:
    """A server with the provider `news`, and its account `alice`."""

    def __init__(self, folder, news):
        self.folder, self.news, self.process = folder, news, None
        self.grpc = self.http = ""

    def configure(self, callers=CALLERS, operations=""):
        lines = [
            f'callers.{name} = {{ token.env = "TOKEN_{name}", {rest} }}' for name, rest in callers.items()
        ]
        lines.append(f"""
            server = {{ listen = "127.0.0.1:0", http_listen = "127.0.0.1:0" }}
            ledger = {{ url = "sqlite://pubtx.db", skew = "50ms", lease = "3s" }}
            [providers.news]
            profile = "board.toml"
            base_url = "{self.news.url}"
            budget = {{ initial_backoff = "10ms", max_backoff = "50ms", max_sends = 2, max_reads = 8 }}
            breaker.failures = 10000
            accounts.alice = {{ id = "alice", secret.env = "ALICE" }}
        """)
        (self.folder / "board.toml").write_text(PROFILE + operations)
        (self.folder / "pubtx.toml").write_text("\n".join(lines))

    def start(self, **settings):
        self.configure(**settings)
        variables = {f"TOKEN_{name}": f"long-token-of-the-{name}" for name in CALLERS}
        variables |= {"ALICE": "secret-of-alice"}
        self.log = self.folder / "log"
        with self.log.open("w") as log:
            options = {"cwd": self.folder, "stderr": log, "env": os.environ | variables}
            self.process = subprocess.Popen(["pubtx", "serve"], **options)

        def addresses():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r'.*"grpc".*\n', self.log.read_text())

        line = json.loads(until(addresses)[0])
        self.grpc, self.http = line["grpc"], line["http"]
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    @contextmanager
    def open(self, path, body=None):
        with closing(HTTPConnection(self.http, timeout=120)) as connection:
            headers = {"Authorization": "Bearer long-token-of-the-editor"}
            connection.request("GET" if body is None else "POST", path, body, headers)
            yield connection.getresponse()

    def send(self, method, body):
        """The status and the messages."""
        with self.open(path_of(method), json.dumps(body)) as response:
            return response.status, [json.loads(line) for line in response]

    def call(self, method, body=None):
        status, messages = self.send(method, body or {})
        assert status == 200 and not any("error" in message for message in messages), messages
        return messages[-1]

    def settled(self, transaction):
        return self.call("WatchTransaction", named(transaction))["transaction"]

    def variables(self, caller):
        return os.environ | {"PUBTX_SERVER": self.grpc, "PUBTX_TOKEN": f"long-token-of-the-{caller}"}


def unstarted_pubtx(tmp_path):
    """For `pytest.fixture`."""
    with ExitStack() as stack:
        pubtx = Pubtx(tmp_path, stack.enter_context(Board()))
        stack.callback(pubtx.stop)
        yield pubtx
