"""Nothing is sent until a second person allows it."""

import pytest
from board import CALLERS, intent, let_jobs_run, named, standing, unstarted_pubtx
from conftest import until

pubtx = pytest.fixture(unstarted_pubtx)
WAITING, NOT_ALLOWED = "DEFERRED NEEDS_APPROVAL", (409, "ACTION_NOT_ALLOWED")


def approval(*transactions):
    approvals = [named(one) | {"payloadHash": one["payloadHash"]} for one in transactions]
    return {"approvals": approvals, "note": "read it"}


def test_the_approver_sees_the_request_and_is_recorded(pubtx):
    held = pubtx.start(news="approval = true").publish("one", payload={"text": "Hello"})
    assert standing(held) == WAITING
    shown = pubtx.cli("approve", held["publishTransactionId"], "--dry-run", caller="fixer")
    assert f"{pubtx.news.url}/posts" in shown and "Hello" in shown and "secret-of" not in shown
    request = pubtx.call("GetEvidence", named(held), "fixer")["request"]
    pubtx.cli("approve", held["publishTransactionId"], "--note", "unconfirmed", code=1)
    assert not pubtx.news.writes
    pubtx.cli("approve", held["publishTransactionId"], "--note", "legal agrees", "--yes", caller="fixer")
    assert standing(pubtx.settled(held)) == "VERIFIED"
    pubtx.call("ApproveTransactions", approval(held))
    assert pubtx.news.writes == [("POST", "/posts", request["body"].encode())]
    [entry] = pubtx.entries(held, "APPROVE by")
    assert (entry["actor"], entry["note"]) == ("fixer", "legal agrees")


def test_only_a_second_person_in_the_role_approves(pubtx):
    callers = CALLERS | {"stranger": 'operator = true, intent_scope = "editor"'}
    held = pubtx.start(news="approval = true", callers=callers).publish("one", caller="editor")
    for caller, expected in {
        "editor": NOT_ALLOWED,
        "stranger": NOT_ALLOWED,
        "author": (403, "OPERATOR_REQUIRED"),
        "inspector": (403, "NOT_IN_ROLE"),
        "blogger": (404, "TRANSACTION_NOT_FOUND"),
    }.items():
        assert pubtx.refusal("ApproveTransactions", approval(held), caller) == expected
        resolution = named(held) | {"action": "ACTION_APPROVE", "note": "x"}
        assert pubtx.refusal("ResolveTransaction", resolution, caller) == expected
    assert pubtx.refusal("ApproveTransactions", approval(held) | {"note": ""}, "fixer")[0] == 400
    assert standing(pubtx.get(held)) == WAITING and not pubtx.news.writes


def test_nothing_gets_round_it(pubtx):
    held = pubtx.start(news='approval = true\nauto_retry = "1h"', bob="approval = false").publish("one")
    for action in "RETRY", "RECHECK", "CONFIRM_ABSENT", "ACCEPT":
        resolution = {"action": f"ACTION_{action}", "note": "x"}
        assert pubtx.refusal("ResolveTransaction", named(held) | resolution) == NOT_ALLOWED
    pubtx.cli("resolve", "retry", "--all", "--note", "x", "--yes")
    assert pubtx.refusal("BulkResolveTransactions", {"action": "ACTION_APPROVE", "note": "x"})[0] == 400
    for method in "PauseAccounts", "ResumeAccounts":
        pubtx.call(method, {"provider": "news", "note": "x"})
    assert pubtx.refusal("Publish", intent("one", payload={"text": "b"}), "author")[1] == "DUPLICATE_BLOCKED"
    assert standing(pubtx.publish("one")) == WAITING
    pubtx.process.kill()
    pubtx.start().publish("free", "news/bob")
    let_jobs_run()
    assert standing(pubtx.get(held)) == WAITING
    pubtx.cli("cancel", held["publishTransactionId"], caller="author")
    assert pubtx.refusal("ApproveTransactions", approval(held)) == NOT_ALLOWED
    assert pubtx.news.texts() == ["free"]


def test_a_filter_for_another_reason_approves_nothing(pubtx):
    held = pubtx.start(news="approval = true").publish("one")
    words = ["--note", "x", "--yes"]
    assert "Nothing of that is waiting" in pubtx.cli("approve", "--reason", "budget_exhausted", *words)
    assert standing(pubtx.get(held)) == WAITING
    assert "1 approved" in pubtx.cli("approve", "--reason", "needs_approval", *words)


def test_a_batch_is_approved_whole_or_not_at_all(pubtx):
    pubtx.start(news="approval = true")
    first, second = pubtx.publish("first"), pubtx.publish("second", after=["first"])
    own = pubtx.publish("own", caller="editor")
    assert pubtx.refusal("ApproveTransactions", approval(first, own)) == NOT_ALLOWED
    swapped = second | {"payloadHash": first["payloadHash"]}
    assert pubtx.refusal("ApproveTransactions", approval(first, swapped)) == (400, "INVALID_FIELD")
    assert standing(pubtx.get(first)) == WAITING
    shown = pubtx.cli("approve", first["publishTransactionId"], "--publication", "--note", "x", "--yes")
    assert "2 approved" in shown
    pubtx.reaches(second, "VERIFIED")
    assert [post["text"] for post in pubtx.news.posts.values()] == ["first", "second"]


def test_an_approval_keeps_the_order_and_outlives_a_retry(pubtx):
    pubtx.start(news="approval = true")
    blocked, refused = pubtx.publish("blocker"), pubtx.publish("refused")
    later = pubtx.publish("later", after=[blocked["publishIntentId"]])
    pubtx.news.fault = lambda method, path: 401
    pubtx.call("ApproveTransactions", approval(later, refused))
    pubtx.reaches(refused, "DEFERRED CREDENTIALS_REFUSED")
    pubtx.news.fault = lambda method, path: None
    pubtx.start().cli("resolve", "retry", refused["publishTransactionId"], "--note", "x", "--yes")
    pubtx.reaches(refused, "VERIFIED")
    assert pubtx.news.texts() == ["refused"]


def test_it_is_by_account_and_operation_and_shows_files(pubtx, tmp_path):
    pubtx.start(news='approval = ["image"]', bob="approval = true")
    assert standing(pubtx.publish("free")) == standing(pubtx.publish("other", "blog/bob")) == "VERIFIED"
    assert standing(pubtx.publish("bobs", "news/bob")) == WAITING
    image = pubtx.publish_image("logo", b"\x89PNG")
    assert standing(image) == WAITING and len(pubtx.news.writes) == 1
    words = ["approve", "--account", "alice", "--save-files", "saved", "--note", "x", "--yes"]
    assert "logo.png" in pubtx.cli(*words, caller="fixer")
    assert [path.read_bytes() for path in (tmp_path / "saved").iterdir()] == [b"\x89PNG"]
    assert pubtx.entries(image, "file file shown to fixer")
    pubtx.reaches(image, "VERIFIED")
    assert pubtx.news.writes[1:] == [("POST", "/images", b"\x89PNG")]


def test_changes_need_their_own_approval(pubtx):
    pubtx.start(news='approval = ["post"]')
    pubtx.call("ApproveTransactions", approval(first := pubtx.publish("one")))
    pubtx.settled(first)
    for name, fields, before, after in [
        ("edit", {"amends": "one", "payload": {"text": "two"}}, ["one"], ["two"]),
        ("removal", {"withdraws": "one"}, ["two"], []),
    ]:
        change = pubtx.change(name, **fields)
        assert (standing(change), pubtx.news.texts()) == (WAITING, before)
        pubtx.cli("approve", "--all", "--note", "x", "--yes")
        pubtx.reaches(change, "VERIFIED")
        assert pubtx.news.texts() == after


def test_it_catches_what_was_accepted_but_not_sent(pubtx):
    pubtx.start().call("PauseAccounts", {"provider": "news", "note": "x"})
    early = pubtx.publish("early", wait="0s")
    pubtx.start(news="approval = true").call("ResumeAccounts", {"provider": "news"})
    assert standing(pubtx.settled(early)) == WAITING and not pubtx.news.writes


def test_a_misspelt_operation_is_refused(pubtx):
    pubtx.configure(news='approval = ["psot"]')
    assert "providers.news.approval" in pubtx.cli("check", code=1)


def test_changes_keep_their_order_whichever_is_approved_first(pubtx):
    pubtx.start().publish("post")
    pubtx.start(news="approval = true")
    refused, older, newer = (
        pubtx.change(text, amends="post", payload={"text": text}) for text in ("refused", "older", "newer")
    )
    for one in newer, older:
        pubtx.call("ResolveTransaction", named(one) | {"action": "ACTION_APPROVE", "note": "x"})
    until(lambda: pubtx.get(older)["waitsFor"] == "refused")
    assert pubtx.news.texts() == ["post"]
    pubtx.call("ResolveTransaction", named(refused) | {"action": "ACTION_CLOSE", "note": "x"})
    pubtx.reaches(newer, "VERIFIED")
    assert (pubtx.news.texts(), len(pubtx.news.writes)) == (["newer"], 3)


def test_a_submitter_is_not_told_to_approve(pubtx):
    own = pubtx.start(news="approval = true").publish("own", caller="editor")
    _, [answer] = pubtx.send("ResolveTransaction", named(own) | {"action": "ACTION_APPROVE", "note": "x"})
    assert "APPROVE" not in answer["error"]["message"]
