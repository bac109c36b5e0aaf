"""The API as HTTP and JSON."""

import json
import re
from base64 import b64decode
from hashlib import sha256

import jsonschema
import pytest
from board import intent, named, path_of, standing, unstarted_pubtx
from conftest import PROJECT, run

pubtx = pytest.fixture(unstarted_pubtx)
TARGET = '"provider": "news", "targetAccount": "alice", "operation": "post", "wait": "60s"'
MALFORMED, INVALID = (400, "MALFORMED_CALL"), (400, "INVALID_FIELD")
NOT_FOUND = 404, "TRANSACTION_NOT_FOUND"


def with_payload(name, payload):
    return f'{{"publishIntentId": "{name}", {TARGET}, "payload": {payload}}}'


def curl(pubtx, method, *words):
    url = f"http://{pubtx.http}{path_of(method)}"
    printed = run(
        "curl", "-sS", "--fail-with-body", "--oauth2-bearer", "long-token-of-the-author", *words, url
    )
    return [json.loads(line) for line in printed.splitlines()]


def test_curl_publishes_plain_json_with_its_digits(pubtx):
    pubtx.start()
    digits = '{"a":12345678901234567890123,"b":1.10,"c":1E+30,"d":-0,"text":"é\\n"}'
    [first] = curl(pubtx, "Publish", "--json", with_payload("one", digits))
    assert standing(first["transaction"]) == "VERIFIED"
    [(_, _, sent)] = pubtx.news.writes
    assert re.sub(r'"marker":"\w+",', "", sent.decode()) == digits

    [as_text] = curl(pubtx, "Publish", "-d", with_payload("one", json.dumps(digits)))
    batch = f'{{"requests": [{with_payload("one", digits)}]}}'.replace(', "wait": "60s"', "")
    [in_batch] = curl(pubtx, "BatchPublish", "--json", batch)
    assert as_text["repeated"] and in_batch["responses"][0]["repeated"]
    words = ["publish", "news/alice", "post", "--intent", "one", "--payload"]
    pubtx.cli(*words, digits, caller="author")
    other = with_payload("one", digits.replace("1.10", "1.1")).encode()
    assert pubtx.refusal("Publish", other, "author") == (409, "DUPLICATE_BLOCKED")
    assert len(pubtx.news.writes) == 1


def test_curl_uploads_a_file_and_follows_its_transaction(pubtx, tmp_path):
    pubtx.start()
    content = bytes(range(256)) * 12_000
    (tmp_path / "image").write_bytes(content)
    digest = f"sha256:{sha256(content).hexdigest()}"
    for flags in [], ["-H", "Transfer-Encoding: chunked"], ["--url-query", f"digest={digest}"]:
        [stored] = curl(pubtx, "UploadFile", "--data-binary", f"@{tmp_path}/image", *flags)
        assert stored == {"digest": digest, "size": str(len(content))}
    files = {"file": {"digest": digest, "name": "a.png"}}
    request = intent("one", operation="image", payload={}, files=files, wait="0s")
    [accepted] = curl(pubtx, "Publish", "--json", json.dumps(request))
    steps = curl(pubtx, "WatchTransaction", "--json", json.dumps(named(accepted["transaction"])))
    assert standing(steps[-1]["transaction"]) == "VERIFIED"
    assert [body for _, _, body in pubtx.news.writes] == [content]
    chunks = pubtx.stream("DownloadFile", named(accepted["transaction"]) | {"file": "file"}, "author")
    assert b"".join(b64decode(one["chunk"]) for one in chunks) == content


def test_an_upload_is_checked(pubtx):
    pubtx.start()
    assert pubtx.refusal(f"UploadFile?digest=sha256:{'0' * 64}", b"x") == INVALID
    assert pubtx.refusal("UploadFile?name=x", b"x") == INVALID
    assert pubtx.refusal("UploadFile", b"x" * (4 * 2**20 + 1)) == INVALID
    assert pubtx.refusal("UploadFile", b"x", None) == (401, "TOKEN_REFUSED")


def test_refusals_have_the_reasons_that_grpc_gives(pubtx):
    theirs = pubtx.start().publish("one")
    publish = ["post", "--intent", "one", "--payload", '{"text": "other"}']
    other = intent("one", payload={"text": "other"})
    for caller, method, body, words, expected in [
        ("nobody", "GetStatus", {}, ["status"], (401, "TOKEN_REFUSED")),
        ("author", "GetStatus", {}, ["status"], (403, "OPERATOR_REQUIRED")),
        ("stranger", "Publish", other, ["publish", "news/alice", *publish], (403, "ACCOUNT_NOT_PERMITTED")),
        ("author", "Publish", other, ["publish", "news/alice", *publish], (409, "DUPLICATE_BLOCKED")),
        ("author", "Publish", intent("one", "none/alice"), ["publish", "none/alice", *publish], INVALID),
        ("stranger", "GetEvidence", named(theirs), ["evidence", *named(theirs).values()], NOT_FOUND),
    ]:
        status, [answer] = pubtx.send(method, body, caller)
        assert (status, answer["error"]["reason"]) == expected
        assert expected[1] in pubtx.cli(*words, caller=caller, code=1)
    assert len(pubtx.news.writes) == 1


def test_a_quota_holds(pubtx):
    pubtx.start(news="approval = true", callers={"author": 'accounts = ["*/*"], quota.unfinished = 1'})
    pubtx.publish("one")
    assert pubtx.refusal("Publish", intent("two"), "author") == (429, "QUOTA_EXCEEDED")


def test_bad_requests_are_refused(pubtx):
    pubtx.start()
    good = with_payload("one", '{"text": "x"}')
    expected = {
        "cut short": (good[:-1], MALFORMED),
        "followed by more": (good + "{}", MALFORMED),
        "a form": ("a=b", MALFORMED),
        "a list": ("[]", MALFORMED),
        "too deep": (with_payload("one", "[" * 100_000 + "]" * 100_000), MALFORMED),
        "an unknown field": (good.replace("wait", "wiat"), MALFORMED),
        "a wrong type": (good.replace('"60s"', "60"), MALFORMED),
        "empty": ("", INVALID),
        "text that is not JSON": (with_payload("one", '"x"'), INVALID),
        "a large payload": (with_payload("one", json.dumps({"text": "x" * 2**20})), INVALID),
        "a large body": (good + " " * 2**23, INVALID),
    }
    found = {name: (body, pubtx.refusal("Publish", body.encode())) for name, (body, _) in expected.items()}
    assert {name: found[name][1] for name in found if found[name] != expected[name]} == {}
    assert pubtx.refusal("Publish", b"\xff") == MALFORMED
    assert "wiat" in pubtx.send("Publish", {"wiat": "1s"})[1][0]["error"]["message"]
    assert pubtx.refusal("ListTransactions", {"filter": {"states": ["NONE"]}}) == MALFORMED
    assert pubtx.refusal("Nothing") == (404, "UNKNOWN_METHOD")
    with pubtx.open(path_of("Publish")) as response:
        assert json.load(response)["error"]["reason"] == "UNKNOWN_METHOD"
    assert not pubtx.news.writes


def test_a_value_of_the_wrong_type_is_named(pubtx):
    _, [answer] = pubtx.start().send("Publish", intent("one", params={"issue": 2}))
    assert "params.issue" in answer["error"]["message"]


def test_a_form_is_not_stored_as_a_file(pubtx):
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert pubtx.start().refusal("UploadFile", b"--x--", headers=form) == (400, "MALFORMED_CALL")


def test_a_repeated_key_is_refused(pubtx):
    pubtx.start()
    twice = '{"text": "one", "text": "two"}'
    assert pubtx.refusal("Publish", with_payload("one", json.dumps(twice)).encode()) == INVALID
    assert pubtx.refusal("Publish", with_payload("one", twice).encode())[0] == 400
    assert (
        pubtx.refusal("Publish", with_payload("one", '{"text": "x"}, "provider": "blog"').encode())[0] == 400
    )


def test_half_a_character_is_refused(pubtx):
    half = r'{"text": "\ud83d"}'
    assert pubtx.start().refusal("Publish", with_payload("one", json.dumps(half)).encode()) == INVALID
    assert pubtx.refusal("Publish", with_payload("one", half).encode())[0] == 400


def test_a_payload_within_the_limit_may_be_escaped(pubtx):
    """Python's `json.dumps` writes six bytes for each of these letters, which have two."""
    request = intent("one", payload={"text": "я" * 400_000}, validateOnly=True)
    assert pubtx.start().send("Publish", request)[0] == 200


def test_with_no_callers_a_web_page_cannot_publish(pubtx):
    pubtx.start(callers={})
    from_a_page = {
        "Origin": "http://example.com",
        "Sec-Fetch-Site": "cross-site",
        "Content-Type": "text/plain",
    }
    for headers in from_a_page, {"Host": "example.com"}:
        with pubtx.open(path_of("Publish"), json.dumps(intent("one")), None, headers) as response:
            assert response.status in (401, 403)
    assert not pubtx.news.writes
    assert standing(pubtx.publish("one", caller=None)) == "VERIFIED"


def test_openapi_describes_every_call(pubtx):
    with pubtx.start().open("/openapi.json", caller=None) as response:
        document = json.load(response)
    calls = set()
    for name in "publish", "operator", "account":
        source = (PROJECT / f"proto/pubtx/v1/{name}.proto").read_text()
        calls |= {f"/pubtx.v1.{name.title()}Service/{rpc}" for rpc in re.findall(r"rpc (\w+)\(", source)}
    assert set(document["paths"]) == calls
    for path in calls:
        with pubtx.open(path, b"{}", None) as response:
            assert (response.status, json.load(response)["error"]["reason"]) == (401, "TOKEN_REFUSED")

    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(.*?)"', json.dumps(document))) == set(schemas)
    for name, schema in schemas.items():
        assert re.fullmatch(r"[\w.-]+", name)
        jsonschema.Draft202012Validator.check_schema(schema)
        schema["additionalProperties"] = False

    def exchange(method, body, outcome="200"):
        operation = document["paths"][path_of(method)]["post"]
        messages = pubtx.send(method, body)[1]
        for part, values in (operation["requestBody"], [body]), (operation["responses"][outcome], messages):
            [media] = part["content"].values()
            validator = jsonschema.Draft202012Validator(document | media["schema"])
            for value in values:
                validator.validate(value)
        return messages[0]

    one = named(exchange("Publish", intent("one"))["transaction"])
    for method in "GetHistory", "GetEvidence", "WatchTransaction", "CancelTransaction":
        exchange(method, one)
    for method in "GetStatus", "ListTransactions", "AuditTransactions":
        exchange(method, {})
    exchange("Publish", {}, "default")
