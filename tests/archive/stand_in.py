"""`pubtx mock` in a provider's place, and its routes under `/_mock`."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.request import ProxyHandler, Request, build_opener


@dataclass
class StandIn:
    url: str

    def ask(self, path, method="GET", body=None):
        content = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, content, {"Content-Type": "application/json"}, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def script(self, board="*", **faults):
        self.ask(f"/_mock/boards/{board}", "PUT", faults)

    def posts(self):
        return self.ask("/_mock/posts")["posts"]

    def requests(self, *kinds):
        return [request for request in self.ask("/_mock/requests")["requests"] if request["kind"] in kinds]

    def writes(self):
        return self.requests("create", "change")


@contextmanager
def stand_in(*flags, env=None):
    command = ["pubtx", "mock", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            url = process.stdout.readline().strip()
            assert url
            yield StandIn(url)
        finally:
            process.kill()
