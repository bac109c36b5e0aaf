"""What each kind of operator may see and do."""

import json

import pytest
from board import MAX_TITLE, named, path_of, standing, unstarted_pubtx

pubtx = pytest.fixture(unstarted_pubtx)
NOT_IN_ROLE, NOT_FOUND = (403, "NOT_IN_ROLE"), (404, "TRANSACTION_NOT_FOUND")
CUT = {"text": "confidential", "title": "confidential".ljust(MAX_TITLE + 1, "!")}
NOTE = {"note": "x"}
CLOSE = {"action": "ACTION_CLOSE"} | NOTE
WHOLE_LEDGER = {"EndRestoreMode": NOTE, "RekeySecrets": {}, "ListUnknownResources": {}}


def outcomes(pubtx, caller, last):
    """The feed, up to that intent."""
    seen = []
    with pubtx.open(path_of("WatchOutcomes"), b'{"fromStart": true}', caller) as response:
        while not seen or seen[-1]["publishIntentId"] != last:
            seen += filter(None, [json.loads(response.readline()).get("transaction")])
    return seen


def names(transactions):
    return [one["publishIntentId"] for one in transactions]


def test_a_read_only_operator_looks_and_does_nothing(pubtx):
    held = pubtx.start().publish("held", payload=CUT)
    for words in ["list"], ["status"], ["audit", "--findings"]:
        pubtx.cli(*words, caller="viewer")
    assert not pubtx.call("GetHistory", named(held), "viewer")["allowedActions"]
    for method, body in {
        "ResolveTransaction": named(held) | CLOSE,
        "BulkResolveTransactions": CLOSE,
        "CancelTransaction": named(held),
        "CancelPublication": named(held),
        "PauseAccounts": {"provider": "news"} | NOTE,
        "ResumeAccounts": {"provider": "news"},
        "AuditTransactions": {},
        **WHOLE_LEDGER,
    }.items():
        assert (method, pubtx.refusal(method, body, "inspector")) == (method, NOT_IN_ROLE)
    assert pubtx.refusal("DeleteAccount", {"provider": "news", "targetAccount": "x"}, "inspector")[0] == 403
    assert pubtx.get(held, "author") == held


def test_a_provider_limit_holds_on_every_call(pubtx):
    pubtx.start().publish("edited")
    pubtx.news.posts.clear()
    pubtx.stream("AuditTransactions")
    other = pubtx.publish("other", payload=CUT)
    own = pubtx.publish("own", "blog/alice", payload=CUT)
    pubtx.publish("step", after=["own"], wait="0s")
    pubtx.publish("last", "blog/alice")
    for method in "GetTransaction", "WatchTransaction", "GetHistory", "GetEvidence", "GetPublication":
        assert pubtx.refusal(method, named(other), "blogger") == NOT_FOUND
    for method, more in {
        "CancelTransaction": {},
        "CancelPublication": {},
        "ResolveTransaction": CLOSE,
        "DownloadFile": {"file": "file"},
    }.items():
        assert pubtx.refusal(method, named(other) | more, "blogger") == NOT_FOUND
    of_news = {"provider": "news"}
    for method, body in {"PauseAccounts": of_news | NOTE, "ResumeAccounts": of_news, **WHOLE_LEDGER}.items():
        assert pubtx.refusal(method, body, "blogger") == NOT_IN_ROLE
    for method in "ListAccounts", "WatchAccounts":
        assert pubtx.refusal(method, of_news, "blogger")[0] == 403

    assert names(pubtx.call("ListTransactions", {}, "blogger")["transactions"]) == ["last", "own"]
    for wanted in of_news, {"publishIntentId": "other"}, {"traceId": other["traceId"]}:
        assert pubtx.call("ListTransactions", {"filter": wanted}, "blogger")["transactions"] == []
    assert names(outcomes(pubtx, "blogger", "last")) == ["own", "last"]
    assert names(pubtx.call("GetPublication", named(own), "blogger")["steps"]) == ["own"]
    assert "news" not in json.dumps(pubtx.call("GetStatus", {}, "blogger"))
    assert pubtx.call("ListAuditFindings", {}, "blogger")["findings"] == []
    assert "1 unchanged." in pubtx.cli("audit", caller="blogger")
    assert pubtx.refusal("CancelPublication", named(own), "blogger") == NOT_IN_ROLE
    assert pubtx.call("BulkResolveTransactions", CLOSE, "blogger")["resolvedCount"] == "1"
    assert (standing(pubtx.get(own)), pubtx.get(other, "author")) == ("CLOSED", other)
    pubtx.cli("pause", "blog", "--note", "x", caller="blogger")


def test_a_limited_operator_lists_its_own_intents_elsewhere(pubtx):
    own = pubtx.start().publish("own", caller="blogger", payload=CUT)
    assert pubtx.refusal("ResolveTransaction", named(own) | CLOSE, "blogger") == NOT_IN_ROLE
    assert pubtx.call("BulkResolveTransactions", CLOSE, "blogger")["resolvedCount"] == "0"
    listed = pubtx.call("ListTransactions", {"filter": {"caller": "blogger"}}, "blogger")
    assert names(listed["transactions"]) == ["own"]


def leaks(pubtx, transaction, caller):
    """The calls that show the payload."""
    methods = ["GetTransaction", "WatchTransaction", "GetHistory", "GetPublication"]
    shown = {method: pubtx.stream(method, named(transaction), caller) for method in methods}
    shown |= {method: pubtx.call(method, {}, caller) for method in ("ListTransactions", "ListAuditFindings")}
    shown["WatchOutcomes"] = outcomes(pubtx, caller, transaction["publishIntentId"])
    return [method for method in shown if "confidential" in json.dumps(shown[method])]


@pytest.mark.parametrize("case", ["verified", "cut short", "rejected", "amendment", "look-alike"])
def test_payloads_are_seen_only_as_evidence(pubtx, case):
    news, plain = pubtx.start().news, {"text": "confidential"}
    if case == "amendment":
        pubtx.publish("subject")
        news.fault = lambda method, path: 200 if method == "PATCH" else None
        one = pubtx.change("one", amends="subject", payload=plain)
    else:
        if case == "look-alike":
            news.add("posts", plain | {"author": "alice"})
        status = {"rejected": 422, "look-alike": 503}.get(case)
        news.fault = lambda method, path: status if method == "POST" else None
        one = pubtx.publish("one", payload=CUT if case == "cut short" else plain)
    for caller in "fixer", "viewer":
        assert pubtx.refusal("GetEvidence", named(one), caller) == NOT_IN_ROLE
        assert leaks(pubtx, one, caller) == []
    assert not pubtx.entries(one, "shown to")


def test_an_audit_shows_differences_only_with_the_permission(pubtx):
    one = pubtx.start().publish("one", payload={"text": "confidential"})
    pubtx.news.posts["1"]["text"] = "confidential too"
    assert "confidential" not in pubtx.cli("audit", caller="fixer", code=4)
    assert leaks(pubtx, one, "viewer") == []
    assert "confidential" in pubtx.cli("audit", code=4)
    assert [entry["actor"] for entry in pubtx.entries(one, "shown to")] == ["editor"]


def test_evidence_is_what_was_sent_and_each_viewing_is_recorded(pubtx):
    held = pubtx.start().publish("one", payload=CUT)
    evidence = pubtx.call("GetEvidence", named(held), "inspector")
    assert json.loads(evidence["payload"]) == CUT
    assert pubtx.news.writes == [("POST", "/posts", evidence["request"]["body"].encode())]
    checks = evidence["transaction"]["readBackSnapshot"]["checks"]
    [difference] = [check for check in checks if not check["passed"]]
    assert "title" in difference["subject"] and CUT["title"] in difference["expected"]
    shown = pubtx.cli("evidence", held["publishTransactionId"])
    assert CUT["title"] in shown and "authorization" in shown.lower()
    assert "secret-of" not in shown + json.dumps(evidence)
    pubtx.call("GetEvidence", named(held), "inspector")
    assert [entry["actor"] for entry in pubtx.entries(held, "shown to")] == [
        "inspector",
        "editor",
        "inspector",
    ]
    assert pubtx.get(held)["version"] == held["version"]

    image = pubtx.publish_image("image", b"x")
    assert pubtx.refusal("DownloadFile", named(image) | {"file": "file"}, "fixer") == NOT_IN_ROLE


def test_evidence_links_a_look_alike_and_copies(pubtx):
    news = pubtx.start().news
    twin = news.add("posts", {"text": "twin", "author": "alice"})
    news.fault = lambda method, path: 503 if method == "POST" else None
    related = pubtx.call("GetEvidence", named(pubtx.publish("twin")))["relatedResources"]
    assert related == [{"providerResourceId": twin["id"], "lookAlike": True, "url": twin["url"]}]

    def write_twice(method, path):
        if method == "POST":
            copies.extend(news.act(method, path, "alice", news.writes[-1][2])[1] for _ in range(2))
            return 503

    copies, news.fault = [], write_twice
    shown = pubtx.cli("evidence", pubtx.publish("copied")["publishTransactionId"])
    assert copies and all(copy["url"] in shown for copy in copies)
