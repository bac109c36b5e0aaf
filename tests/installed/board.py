"""A provider whose posts a test can inspect and edit, and a pubtx that publishes to it."""

import json
import os
import re
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import sha256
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
UPLOAD = f"""method = "POST"
path = "/images"
encoding = "raw"
files = ["file"]
timeout = "60s"
id = "/id"
{RULES}"""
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

[operations.blob.create]
{UPLOAD}
orphans = "harmless"

[operations.image.create]
{UPLOAD}

[operations.image.read_back]
path = "/images/{{id}}"
account = "/author"
files.file = {{ sha256 = "/sha256" }}
"""
# Uploads with a unique name, and posts with limits. Pass it to `configure` as `operations`.
ASSETS_AND_NOTES = f"""
[operations.asset]
marker.read = "/marker"
unique = {{ path = "/images?name={{params.name}}", scope = "account", lag = "0s", absent.status = [404] }}

[operations.asset.create]
method = "POST"
path = "/images?name={{params.name}}&marker={{key}}"
encoding = "raw"
files = ["file"]
timeout = "60s"
id = "/id"
rules = [{{ status = [409], means = "exists" }}, {{ status = [422], means = "rejected" }}]
settle = "100ms"
max_file_size = "1KiB"
media_types = ["image/*"]

[operations.asset.read_back]
path = "/images/{{id}}"
account = "/author"
files.file = {{ sha256 = "/sha256" }}

[operations.asset.withdraw]
method = "DELETE"
path = "/images/{{id}}"
settle = "100ms"
gone = [{{ status = [404] }}]
witness = "/me"

[operations.note.create]
method = "POST"
path = "/posts"
timeout = "60s"
id = "/id"
max_characters = {{ "/text" = 5 }}
{RULES}

[operations.note.read_back]
path = "/posts/{{id}}"
account = "/author"
compare = [{{ sent = "/text", read = "/text" }}]
"""
CALLERS = {
    "author": 'accounts = ["*/*"]',
    "stranger": 'accounts = ["blog/*"]',
    "editor": 'accounts = ["*/*"], operator = true, payloads = true',
    "fixer": "operator = true, payloads = false",
    "viewer": "operator = true, read_only = true",
    "inspector": "operator = true, read_only = true, payloads = true",
    "blogger": 'accounts = ["*/*"], operator = true, payloads = true, providers = ["blog"]',
}
SERVICES = {
    "OperatorService": "Resolve|Bulk|History|Status|Pause|Resume|Unknown|Restore|Reload|Rekey|Approve|Audit",
    "AccountService": "Account",
    "PublishService": "",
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


class Loopback(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Board(Loopback):
    """`fault` sees each method and path, and may give a status to refuse it with, or LOSE_RESPONSE."""

    def __init__(self):
        self.held, self.writes, self.reads, self.ids = {"posts": {}, "images": {}}, [], [], count(1)
        self.posts, self.fault = self.held["posts"], lambda method, path: None
        super().__init__()

    def texts(self):
        with self.lock:
            return sorted(post["text"] for post in self.posts.values())

    def add(self, kind, fields):
        number = str(next(self.ids))
        self.held[kind][number] = fields | {"id": number, "url": f"{self.url}/{kind}/{number}"}
        return self.held[kind][number]

    def answer(self, method, path, headers, body):
        with self.lock:
            (self.reads if method == "GET" else self.writes).append((method, path, body))
            fault = self.fault(method, path)
            if isinstance(fault, int):
                # As many providers do, it quotes what it finds invalid.
                return fault, {"error": body.decode() if fault == 422 else "refused"}
            answer = self.act(method, path, headers["Authorization"].split("-")[-1], body)
            return None if fault else answer

    def act(self, method, path, author, body):
        url = urlsplit(path)
        kind, _, number = url.path[1:].partition("/")
        if kind == "me":
            return 200, {"id": author}
        held, query = self.held[kind], dict(parse_qsl(url.query))
        if "name" in query:
            namesake = next((one for one in held.values() if one.get("name") == query["name"]), None)
            if method == "GET":
                return (200, namesake) if namesake else (404, {"error": "not found"})
            if namesake:
                return 409, {"error": "the name is taken"}
        if method == "POST":
            fields = json.loads(body) if kind == "posts" else {"sha256": sha256(body).hexdigest()}
            if "title" in fields:
                fields["title"] = fields["title"][:MAX_TITLE]
            return 201, self.add(kind, fields | query | {"author": author})
        if not number:
            return 200, {"items": list(held.values())}
        if number not in held:
            return 404, {"error": "not found"}
        if method == "PATCH":
            held[number] |= json.loads(body)
        return 200, held.pop(number) if method == "DELETE" else held[number]


def path_of(method):
    service = next(name for name, words in SERVICES.items() if re.search(words, method))
    return f"/pubtx.v1.{service}/{method}"


def intent(name, to="news/alice", **fields):
    provider, account = to.split("/")
    target = {"provider": provider, "targetAccount": account, "operation": "post"}
    return {"publishIntentId": name, "payload": {"text": name}, "wait": "60s"} | target | fields


def named(transaction):
    return {"publishTransactionId": transaction["publishTransactionId"]}


def standing(transaction):
    state, reason = transaction["state"], transaction["reason"]
    return f"{state.removeprefix('STATE_')} {reason.removeprefix('REASON_')}".removesuffix(" UNSPECIFIED")


class Pubtx:
    """A server with the providers `news` and `blog`, each with the accounts `alice` and `bob`."""

    def __init__(self, folder, news, blog):
        self.folder, self.news, self.blog, self.process = folder, news, blog, None
        self.grpc = self.http = ""

    def configure(
        self,
        news="",
        top="",
        ledger="sqlite://pubtx.db",
        lease="3s",
        bob="",
        callers=CALLERS,
        retention="30d",
        operations="",
        port=0,
    ):
        """`news`, `bob` and `top` are added to that provider, to that account of it, and to the file."""
        lines = [
            f'server.listen = "127.0.0.1:{port}"',
            'server.http_listen = "127.0.0.1:0"',
            f'ledger = {{ url = "{ledger}", skew = "50ms", lease = "{lease}", retention = "{retention}" }}',
            f'files = {{ url = "file://{self.folder}/files", max_size = "4MiB" }}',
            *(f'callers.{name} = {{ token.env = "TOKEN_{name}", {rest} }}' for name, rest in callers.items()),
            top,
        ]
        for name, board, more, of_bob in ("news", self.news, news, bob), ("blog", self.blog, "", ""):
            lines.append(f"""
                [providers.{name}]
                profile = "board.toml"
                base_url = "{board.url}"
                budget = {{ initial_backoff = "10ms", max_backoff = "50ms", max_sends = 2, max_reads = 8 }}
                breaker.failures = 10000
                {more}
                accounts.alice = {{ id = "alice", secret.env = "ALICE" }}
                [providers.{name}.accounts.bob]
                id = "bob"
                secret.env = "BOB"
                {of_bob}
            """)
        (self.folder / "board.toml").write_text(PROFILE + operations)
        (self.folder / "pubtx.toml").write_text("\n".join(lines))

    def start(self, **settings):
        """Starts it anew. With no settings, it keeps the config that it has."""
        self.stop()
        if settings or not (self.folder / "pubtx.toml").exists():
            self.configure(**settings)
        variables = {f"TOKEN_{name}": f"long-token-of-the-{name}" for name in CALLERS}
        variables |= {"ALICE": "secret-of-alice", "BOB": "secret-of-bob"}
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
    def open(self, path, body=None, caller="editor", headers=()):
        headers = ({"Authorization": f"Bearer long-token-of-the-{caller}"} if caller else {}) | dict(headers)
        with closing(HTTPConnection(self.http, timeout=120)) as connection:
            # A refusal may come before the whole body is sent.
            with suppress(ConnectionError):
                connection.request("GET" if body is None else "POST", path, body, headers)
            yield connection.getresponse()

    def send(self, method, body=None, caller="editor", headers=()):
        """The status and the messages."""
        body = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        with self.open(path_of(method), body, caller, headers) as response:
            return response.status, [json.loads(line) for line in response]

    def stream(self, method, body=None, caller="editor"):
        status, messages = self.send(method, body, caller)
        errors = [message["error"] for message in messages if "error" in message]
        assert status == 200 and not errors, errors
        return messages

    def call(self, method, body=None, caller="editor"):
        return self.stream(method, body, caller)[-1]

    def refusal(self, method, body=None, caller="editor", headers=()):
        status, [message] = self.send(method, body, caller, headers)
        assert status != 200, message
        return status, message["error"]["reason"]

    def publish(self, name, to="news/alice", caller="author", **fields):
        return self.call("Publish", intent(name, to, **fields), caller)["transaction"]

    def publish_image(self, name, content, to="news/alice"):
        file = {"digest": self.call("UploadFile", content, "author")["digest"], "name": f"{name}.png"}
        return self.publish(name, to, operation="image", payload={}, files={"file": file})

    def change(self, name, **fields):
        return self.call("Publish", {"publishIntentId": name, "wait": "60s"} | fields, "author")[
            "transaction"
        ]

    def get(self, transaction, caller="editor"):
        return self.call("GetTransaction", named(transaction), caller)["transaction"]

    def settled(self, transaction):
        return self.call("WatchTransaction", named(transaction))["transaction"]

    def reaches(self, transaction, wanted):
        until(lambda: standing(self.get(transaction)) == wanted)

    def history(self, transaction):
        return self.call("GetHistory", named(transaction))["entries"]

    def entries(self, transaction, words):
        return [entry for entry in self.history(transaction) if words in entry["text"]]

    def metric(self, name, **labels):
        """The sum over the series that have these labels."""
        with self.open("/metrics") as response:
            lines = response.read().decode().splitlines()
        words = [f'{label}="{value}"' for label, value in labels.items()]
        series = [
            line for line in lines if re.match(rf"{name}\b", line) and all(one in line for one in words)
        ]
        return sum(float(line.split()[-1]) for line in series) if series else None

    def variables(self, caller):
        return os.environ | {"PUBTX_SERVER": self.grpc, "PUBTX_TOKEN": f"long-token-of-the-{caller}"}

    def step(self, name):
        return self.call("GetTransaction", {"publishIntentId": name}, "author")["transaction"]

    def cli(self, *words, caller="editor", code=0):
        """All that it prints."""
        variables = self.variables(caller)
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(
            ["pubtx", *words], cwd=self.folder, env=variables, text=True, timeout=180, check=False, **options
        )
        print("$ pubtx", *words, f"\n{result.stdout}")
        assert result.returncode == code
        return result.stdout


def let_jobs_run(seconds=1):
    """Several rounds of auto_retry or of a schedule. A slow machine can only make a test check less."""
    time.sleep(seconds)


def unstarted_pubtx(tmp_path):
    """For `pytest.fixture`."""
    with ExitStack() as stack:
        pubtx = Pubtx(tmp_path, stack.enter_context(Board()), stack.enter_context(Board()))
        stack.callback(pubtx.stop)
        yield pubtx
