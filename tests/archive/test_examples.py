import json
import os
import subprocess
import sys
from urllib.request import urlopen

import grpc
import pytest
from conftest import PROJECT, run
from pubtx.v1 import publish_pb2, publish_pb2_grpc

EXAMPLES = PROJECT / "docs/examples"
TEXT = 'It\'s "out": $HOME \\ é'


@pytest.mark.parametrize(
    "example",
    [
        [sys.executable, EXAMPLES / "publish.py"],
        [EXAMPLES / "publish.sh"],
        [PROJECT / "target/debug/examples/publish"],
    ],
    ids=["python", "grpcurl", "rust"],
)
def test_each_tells_the_outcomes_apart(example, mock, serve, tmp_path):
    with (tmp_path / "pubtx.toml").open("a") as config:
        config.write("[callers.team]\ntoken.env = 'TOKEN'\naccounts = ['*/*']\n")
    variables = {
        "PUBTX_SERVER": serve(TOKEN="long-token-of-the-team")["grpc"],
        "PUBTX_TOKEN": "long-token-of-the-team",
    }
    for outcome, fault, code, texts in [
        ("published", "lose_response", 0, [TEXT]),
        ("held", {"rewrite": {"text": "cut"}}, 3, ["cut"]),
        ("not_published", {"status": {"status": 400}}, 4, []),
    ]:
        run("curl", "-fX", "PUT", f"{mock}/_mock/boards/{outcome}", "-d", json.dumps({"creates": [fault]}))
        for _ in range(2):
            assert run(*example, outcome, outcome, TEXT, code=code, env=os.environ | variables).startswith(
                outcome
            )
        held = json.load(urlopen(f"{mock}/_mock/posts?board={outcome}"))
        assert (held["creates_received"], [post["text"] for post in held["posts"]]) == (1, texts)


def test_a_teams_own_contract_test():
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_contract.py"]
    assert "5 passed" in run(*command)


def test_the_python_example_explains_a_reused_id(mock, serve):
    command = [sys.executable, EXAMPLES / "publish.py", "post-1", "news"]
    variables = os.environ | {"PUBTX_SERVER": serve()["grpc"]}
    run(*command, "Hello", env=variables)
    reused = subprocess.run([*command, "Bye"], env=variables, capture_output=True, text=True, check=False)
    assert reused.returncode == 1
    assert "payload" in reused.stderr and "is published" in reused.stderr
    assert [post["text"] for post in json.load(urlopen(f"{mock}/_mock/posts"))["posts"]] == ["Hello"]


def test_grpc_accepts_the_service_config(mock, serve):
    options = [("grpc.service_config", (EXAMPLES / "service-config.json").read_text())]
    with grpc.insecure_channel(serve()["grpc"], options) as channel:
        stub = publish_pb2_grpc.PublishServiceStub(channel)
        assert not stub.ListTransactions(publish_pb2.ListTransactionsRequest(), timeout=30).transactions
