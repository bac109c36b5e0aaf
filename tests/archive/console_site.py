"""pubtx and the mock as the console's tests run them: one server on SQLite, or two replicas behind a TLS proxy."""

import json
import os
import ssl
import subprocess
import threading
from base64 import b64decode, b64encode
from contextlib import closing, contextmanager, suppress
from functools import reduce
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from urllib.request import Request, urlopen

from conftest import run, until

REFUSED, FAILING = {"status": {"status": 401}}, {"status": {"status": 500}}
# Each caller's token is long-token-of-the-NAME.
CALLERS = {
    "app": 'accounts = ["*/*"]',
    "author": 'accounts = ["*/*"]\noperator = true',
    "oncall": "accounts = []\noperator = true\npayloads = true",
    "no-payloads": "accounts = []\noperator = true\npayloads = false",
    "viewer": "accounts = []\noperator = true\nread_only = true",
    "keyed-only": 'accounts = []\noperator = true\npayloads = true\nproviders = ["keyed"]',
}
# The profile of each provider, and what else it sets.
PROVIDERS = {
    "keyed": ("keyed", ""),
    "listed": ("listed", ""),
    "media": ("media", ""),
    "press": ("media", "approval = true"),
}
PIXEL = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
# Its posts show their address, and a lookup need not wait long, since no test commits late.
LISTED_EDITS = [
    ("/listed/", "/media/"),
    ("[operations.post]", '[operations.post]\noutputs = { url = "/url" }'),
    ('settle = "1s"', 'settle = "50ms"'),
    ('lag = "500ms"', 'lag = "50ms"'),
]


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        with closing(HTTPConnection(self.server.replica_for(self.path))) as replica, suppress(OSError):
            replica.request(self.command, self.path, body, {**self.headers, "X-Forwarded-Proto": "https"})
            response = replica.getresponse()
            content = response.read()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = forward


class Proxy(ThreadingHTTPServer):
    """Ends TLS, and gives requests to the replicas in turn."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Forwarder)
        key, certificate = folder / "proxy.key", folder / "proxy.crt"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
        run(*request.split(), "-keyout", key, "-out", certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def serve_from(self, replicas):
        self.pages, self.assets = cycle(replicas), cycle(replicas)

    def replica_for(self, path):
        """Assets have turns of their own, so that a form never returns to the replica that served it."""
        return next(self.assets if path.endswith((".css", ".js", ".ico")) else self.pages)

    def handle_error(self, *_):
        """A browser drops connections that it has opened ahead of need."""


@contextmanager
def proxy(folder):
    with Proxy(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()


class Site:
    """`front` is the proxy before two replicas, or `None` for one server, which listens on `port`."""

    def __init__(self, folder, start, mock, ledger, front, port):
        self.folder, self.start, self.mock, self.ledger, self.front = folder, start, mock, ledger, front
        self.port, self.servers = 0 if front else port, []
        self.url = f"https://127.0.0.1:{front.server_port}" if front else f"http://127.0.0.1:{port}"

    def configure(self, more):
        config = f"""
            server = {{ listen = "127.0.0.1:0", http_listen = "127.0.0.1:{self.port}" }}
            ledger = {{ url = "{self.ledger}", skew = "50ms" }}
            files.url = "file://files"
        """
        for name, (profile, rest) in PROVIDERS.items():
            config += f"""
                [providers.{name}]
                profile = "{profile}.toml"
                base_url = "{self.mock}"
                owner = "web-platform"
                accounts.alice = {{ id = "alice", secret.file = "alice.secret" }}
                budget = {{ initial_backoff = "20ms", max_backoff = "100ms", max_reads = 6 }}
                limits = {{ rate = "1000/s", burst = 1000 }}
                breaker.failures = 1000
                {rest}
            """
        for name, role in CALLERS.items():
            (self.folder / f"{name}.token").write_text(f"long-token-of-the-{name}")
            config += f'\n[callers.{name}]\ntoken.file = "{name}.token"\n{role}\n'
        (self.folder / "pubtx.toml").write_text(config + more)
        for profile in (self.folder / f"{name}.toml" for name in ("keyed", "listed", "media")):
            # A slow machine must not turn an answer into a timeout.
            profile.write_text(profile.read_text().replace('timeout = "2s"', 'timeout = "30s"'))
        listed = self.folder / "listed.toml"
        listed.write_text(reduce(lambda text, edit: text.replace(*edit), LISTED_EDITS, listed.read_text()))

    def serve(self, more=""):
        self.configure(more)
        logs = [self.folder / f"server-{number}.log" for number in range(2 if self.front else 1)]
        for log in logs:
            with log.open("w") as file:
                self.servers.append(self.start("pubtx", "serve", stderr=file))

        def addresses(server, log):
            assert server.poll() is None, log.read_text()
            lines = log.read_text().split("\n")[:-1]
            return next((json.loads(line) for line in lines if '"grpc"' in line), None)

        found = [until(lambda pair=pair: addresses(*pair)) for pair in zip(self.servers, logs, strict=True)]
        self.grpc = cycle(one["grpc"] for one in found)
        if self.front:
            self.front.serve_from([one["http"] for one in found])

    def serve_with(self, provider, settings):
        """With one more provider, whose posts take images."""
        self.serve(f"""
            [providers.{provider}]
            profile = "media.toml"
            base_url = "{self.mock}"
            accounts.alice = {{ id = "alice", secret.file = "alice.secret" }}
            {settings}
        """)

    def serve_storing(self, *accounts):
        """With these stored accounts at the provider `keyed`."""
        (self.folder / "sealing.key").write_bytes(b64encode(bytes(32)))
        (self.folder / "product.token").write_text("long-token-of-the-product")
        self.serve("""
            [secrets]
            keys = [{ file = "sealing.key" }]
            [callers.product]
            token.file = "product.token"
            accounts = []
            manages = ["keyed"]
        """)
        secret = self.folder / "stored.secret"
        for name in accounts:
            secret.write_text(f"secret-of-{name}")
            self.pubtx(
                "accounts", "put", f"keyed/{name}", "--id", name, "--secret-file", secret, caller="product"
            )

    def stop(self):
        for server in self.servers:
            server.kill()
            server.wait()

    def pubtx(self, *words, caller="app"):
        """What it prints as JSON, whichever outcome its exit code stands for."""
        variables = os.environ | {
            "PUBTX_TOKEN": f"long-token-of-the-{caller}",
            "PUBTX_SERVER": next(self.grpc),
        }
        command = ["pubtx", *words, "--json"]
        result = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
        assert result.returncode not in (1, 2), result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def publish(self, provider, intent, *flags, text="Hello", board="news", caller="app", account="alice"):
        """The transaction, once it is held or final."""
        content = ["--param", f"board={board}", "--payload", json.dumps({"text": text})]
        command = ["publish", f"{provider}/{account}", "post", "--intent", intent, *content, *flags]
        return self.pubtx(*command, caller=caller)[-1]

    def publish_all(self, provider, texts, board="news", caller="app"):
        """One batch, in which each text is its intent's id too."""
        rows = self.folder / f"{provider}-{board}-{texts[0]}.jsonl"
        rows.write_text("\n".join(json.dumps({"intent": text, "payload": {"text": text}}) for text in texts))
        target = ["--to", f"{provider}/alice", "--operation", "post", "--param", f"board={board}"]
        self.pubtx("apply", rows, *target, caller=caller)

    def publish_with_image(self, provider, text, times=""):
        """The steps launch/image and launch/post, of which the second takes the first's number."""
        (self.folder / "logo.gif").write_bytes(PIXEL)
        target = f'to = "{provider}/alice"\nparams.board = "news"'
        (self.folder / "launch.toml").write_text(f"""
            name = "launch"
            [steps.image]
            {target}
            operation = "image"
            files.file = "logo.gif"
            [steps.post]
            {target}
            operation = "post"
            payload = {{ text = {json.dumps(text)}, images = ["${{image.number}}"] }}
            {times}
        """)
        self.pubtx("apply", self.folder / "launch.toml", "--no-wait")

    def hold(self, provider, intent, *flags, **options):
        """A transaction that is held with nothing sent, and that a RETRY publishes."""
        self.script(creates=[REFUSED])
        return self.publish(provider, intent, *flags, **options)

    def doubt(self, intent, **options):
        """A transaction that is held since its answer was lost, and the provider's list is down."""
        self.script(creates=["lose_response"], lookups=[FAILING] * 100)
        return self.publish("listed", intent, "--max-reads", "1", **options)

    def ask_mock(self, method, path, body=None):
        headers = {"Authorization": "Bearer secret-of-alice", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        with urlopen(Request(self.mock + path, content, headers, method=method)) as response:
            return json.loads(response.read() or "null")

    def script(self, board="news", **faults):
        self.ask_mock("PUT", f"/_mock/boards/{board}", faults)

    def published(self):
        """The text of each post that the provider holds."""
        return sorted(post["text"] for post in self.ask_mock("GET", "/_mock/posts")["posts"])


def page_of(transaction):
    return f"/transactions/{transaction['publish_transaction_id']}"
