"""A loopback relay between a client and pubtx. It passes bytes, so gRPC and HTTP are alike to it."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.upstream, self.address = upstream, f"127.0.0.1:{self.server_address[1]}"
        # It hangs up in place of this many answers that name a transaction.
        self.to_lose = 0
        self.client_named_a_transaction = False


class Connection(BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        relay, client = self.server, self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.upstream)) as pubtx:
            for side in client, pubtx:
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([pubtx, client], [], [])[0][0]).recv(1 << 16):
                if b"tx_" in data and source is client:
                    relay.client_named_a_transaction = True
                elif b"tx_" in data and relay.to_lose:
                    relay.to_lose -= 1
                    return
                (pubtx if source is client else client).sendall(data)


@contextmanager
def relay_to(port: int) -> Iterator[Relay]:
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02]).start()
        try:
            yield relay
        finally:
            relay.shutdown()
