"""The example profiles: each is valid, and two of them pass the probe on PostGraphile and MinIO."""

import json
import os
import re
import shlex
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import PROJECT, free_port, run, until

PROFILES = PROJECT / "docs/examples/profiles"
TOOLS = os.environ.get("PUBTX_TOOLS", "/tmp/pubtx-tools")
FILL = 60  # more than a page of either lookup


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextmanager
def server(script):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # under root, PostgreSQL runs as another user
        command = [PROJECT / "tests/servers" / script, str(free_port()), folder]
        try:
            printed = run(*command, env=os.environ | {"PREFIX": TOOLS})
            yield dict(word.split("=", 1) for word in shlex.split(printed))
        finally:
            pids = Path(folder, "pid")
            for pid in pids.read_text().split() if pids.exists() else []:
                if not has_ended(pid):
                    os.kill(int(pid), signal.SIGTERM)
                until(lambda pid=pid: has_ended(pid))


def configure(folder, profile, base_url, secret):
    (folder / "secret").write_text(secret)
    (folder / "pubtx.toml").write_text(f"""
        ledger.url = "sqlite://pubtx.db"
        [providers.api]
        profile = "{PROFILES / profile}"
        base_url = "{base_url}"
        accounts.alice = {{ id = "alice", secret.file = "secret" }}
    """)


def probe(folder, *words):
    """The ids that the probe knows it made, and the questions whose promise was kept."""
    command = ["probe", "api/alice", *words, "--fill", str(FILL), "--watch", "1s", "--yes", "--json"]
    report = json.loads(run("pubtx", *command, cwd=folder))
    ids = {left for left in report["left_behind"] if not left.startswith("perhaps")}
    return ids, [finding["question"] for finding in report["findings"] if finding["verdict"] == "kept"]


@pytest.mark.parametrize("profile", sorted(path.name for path in PROFILES.glob("*.toml")))
def test_it_is_valid(profile, tmp_path):
    text = (PROFILES / profile).read_text()
    names = (
        ["access_key_id", "secret_access_key"] if "sigv4" in text else re.findall(r"\{secret\.(\w+)", text)
    )
    secrets = dict.fromkeys(names, "0123456789abcdef" * 4)
    if "private_key" in secrets:
        kind = ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"] if "ES256" in text else ["RSA"]
        secrets["private_key"] = run("openssl", "genpkey", "-algorithm", *kind)
    configure(tmp_path, profile, "http://127.0.0.1:1", json.dumps(secrets) if secrets else "client:secret")
    assert "The config is valid" in run("pubtx", "check", cwd=tmp_path)


@pytest.mark.parametrize(
    ("operation", "question"),
    [("post", "What does a repeat return?"), ("listed_post", "Does the lookup page to the end?")],
)
def test_postgraphile(operation, question, tmp_path):
    with server("graphql.sh") as facts:
        configure(tmp_path, "postgraphile.toml", facts["BASE_URL"], facts["TOKEN"])
        ids, kept = probe(tmp_path, operation)
        query = json.dumps({"query": "{ allPosts { nodes { id author title } } }"})
        as_bob = ["--oauth2-bearer", facts["TOKEN2"]]
        answer = run("curl", "-fsS", *as_bob, "--json", query, f"{facts['BASE_URL']}/graphql")
    posts = json.loads(answer)["data"]["allPosts"]["nodes"]
    assert {question, "Does awkward text read back?"} <= set(kept)
    assert ids and ids <= {post["id"] for post in posts}
    assert {post["author"] for post in posts} == {"alice"}
    assert len({post["title"] for post in posts}) == len(posts), "a post is there twice"


def test_s3(tmp_path):
    with server("s3.sh") as facts:
        secret = json.dumps({"access_key_id": facts["ACCESS_KEY"], "secret_access_key": facts["TOKEN"]})
        configure(tmp_path, "s3-xml.toml", facts["BASE_URL"], secret)
        ids, kept = probe(tmp_path, "note", "--param", f"bucket={facts['BUCKET']}")
        as_bob = facts["BASE_URL"].replace("//", f"//{facts['ACCESS_KEY2']}:{facts['TOKEN2']}@")
        mirror = ["-C", tmp_path / "mc", "mirror", f"s3/{facts['BUCKET']}", tmp_path / "bucket"]
        run(f"{TOOLS}/s3/bin/mc", *mirror, env=os.environ | {"MC_HOST_s3": as_bob})
    notes = {path.name: ElementTree.parse(path).getroot() for path in (tmp_path / "bucket").iterdir()}
    assert {"Does the lookup page to the end?", "Does awkward text read back?"} <= set(kept)
    assert len(ids) > FILL and ids <= notes.keys()
    for name, note in notes.items():
        assert (note.findtext("Key"), note.findtext("Text")) == (name, note.get("title"))
    assert len({note.get("title") for note in notes.values()}) == len(notes), "a note is there twice"
