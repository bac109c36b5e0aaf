"""A real server as a provider, behind `pubtx mock --upstream`."""

import json
import os
import re
from contextlib import contextmanager

from conftest import PROJECT, run
from stand_in import stand_in
from test_example_profiles import server

SETTLE = 1  # seconds
LOSE_REQUEST, LOSE_RESPONSE, DELAY = "lose_request", "lose_response", {"held_back": {"ms": SETTLE * 1000}}
# Bluesky's, which is no write and meets no faults.
LOGIN = "xrpc/com.atproto.server.createSession"
SCRIPTS = {"matrix": "synapse", "kubernetes": "kube"}
# Their creates declare no `settle`, so a lost answer would hold the next change.
NO_SETTLE = {"matrix": "message", "bluesky": "post", "s3": "object"}
HEAD_OF_CONFIG = """
    server.listen = "127.0.0.1:0"
    ledger = { url = "sqlite://pubtx.db", skew = "50ms" }
"""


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
    with real_server(name) as facts:
        variables = os.environ | ({"SSL_CERT_FILE": facts["CA"]} if "CA" in facts else {})
        with stand_in("--upstream", facts["BASE_URL"], env=variables) as mock:
            mock.script(LOGIN)
            yield Provider(name, facts, mock)
