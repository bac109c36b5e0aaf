"""A forward proxy on loopback that records what passes between pubtx and the stubs."""

import base64
import http.client
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
OF_ONE_HOP = {"connection", "content-length", "proxy-authorization", "transfer-encoding"}


@dataclass(frozen=True)
class Exchange:
    profile: str
    operation: str
    method: str
    path: str
    query: str
    media_type: str
    body: bytes
    status: int
    answer: bytes


@contextmanager
def recording(exchanges: list[Exchange]) -> Iterator[str]:
    """Yields the proxy's address. Its Basic user and password name the profile and the operation."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward(self) -> None:
            url = urlsplit(self.path)
            if (url.scheme, url.hostname) != ("http", LOOPBACK):
                return self.send_error(403, "Only stubs on loopback are served")
            if "transfer-encoding" in self.headers:
                return self.send_error(411)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() not in OF_ONE_HOP}
            try:
                with closing(http.client.HTTPConnection(LOOPBACK, url.port)) as stub:
                    target = url._replace(scheme="", netloc="").geturl()
                    stub.request(self.command, target, body or None, headers)
                    response = stub.getresponse()
                    answer = response.read()
            except (OSError, http.client.HTTPException):
                self.close_connection = True  # The test has ended, and its stub with it.
                return

            credentials = self.headers.get("proxy-authorization", "").removeprefix("Basic ")
            profile, _, operation = base64.b64decode(credentials).decode().partition(":")
            request = self.command, url.path, url.query, self.headers.get("content-type", ""), body
            exchanges.append(Exchange(profile, operation, *request, response.status, answer))

            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in OF_ONE_HOP:
                    self.send_header(name, value)
            self.send_header("content-length", response.getheader("content-length", str(len(answer))))
            self.end_headers()
            self.wfile.write(answer)

        do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = forward

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
