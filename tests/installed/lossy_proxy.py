"""A loopback proxy that passes every request on, and loses the first response to each write."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        length = int(self.headers["Content-Length"] or 0)
        body = self.rfile.read(length)
        if len(body) < length:
            return
        with closing(HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            content = response.read()
        if self.command not in ("GET", "HEAD") and self.server.loses(self.command, self.path):
            return
        with suppress(ConnectionError):
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                    self.send_header(name, value)
            is_head = self.command == "HEAD"
            self.send_header(
                "Content-Length", response.getheader("Content-Length", 0) if is_head else len(content)
            )
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = relay


class LossyProxy(ThreadingHTTPServer):
    def __init__(self, upstream, on_loss):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream, self.on_loss = upstream, on_loss
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lost, self.lock = [], threading.Lock()

    def loses(self, method, path):
        """A multipart body has a random boundary, so a repeat is known by its method and URL."""
        with self.lock:
            if (method, path) in self.lost:
                return False
            self.lost.append((method, path))
            self.on_loss(self.lost)
            return True


@contextmanager
def lossy_proxy(upstream, on_loss=lambda lost: None):
    """`on_loss` runs once the server on the port `upstream` has answered, before the caller is hung up on."""
    with LossyProxy(upstream, on_loss) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
