import json
import os
import sys
from urllib.request import urlopen

import pytest
from conftest import PROJECT, run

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
def test_each_tells_verified_held_and_failed_apart(example, mock, serve, stubs, tmp_path):
    with (tmp_path / "pubtx.toml").open("a") as config:
        config.write("[callers.team]\ntoken.env = 'TOKEN'\naccounts = ['*/*']\n")
    variables = {"PUBTX_SERVER": serve(TOKEN="team")["grpc"], "PUBTX_TOKEN": "team", "PYTHONPATH": stubs}
    for outcome, fault, code, texts in [
        ("verified", "lose_response", 0, [TEXT]),
        ("held", {"rewrite": {"text": "cut"}}, 3, ["cut"]),
        ("failed", {"status": {"status": 400}}, 4, []),
    ]:
        run("curl", "-fX", "PUT", f"{mock}/_mock/boards/{outcome}", "-d", json.dumps({"creates": [fault]}))
        for _ in range(2):
            assert run(*example, outcome, outcome, TEXT, code=code, env=os.environ | variables).startswith(
                outcome
            )
        held = json.load(urlopen(f"{mock}/_mock/posts?board={outcome}"))
        assert (held["creates_received"], [post["text"] for post in held["posts"]]) == (1, texts)


def test_a_teams_own_contract_test(stubs):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_contract.py"]
    assert "5 passed" in run(*command, env=os.environ | {"PYTHONPATH": stubs})


def test_the_python_example_is_well_typed(stubs):
    (stubs / "mypy.ini").write_text("[mypy]\n[mypy-pubtx.*]\nignore_errors = true\n")  # protoc's code
    checks = ["--strict", "--allow-untyped-calls"]
    run("mypy", *checks, EXAMPLES / "publish.py", cwd=stubs, env=os.environ | {"MYPYPATH": stubs})
