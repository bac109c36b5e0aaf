"""ACCEPT and `auto_retry`."""

import time

import pytest
from board import LOSE_RESPONSE, MAX_TITLE, intent, let_jobs_run, named, standing, unstarted_pubtx
from conftest import until

pubtx = pytest.fixture(unstarted_pubtx)
AUTO_RETRY = 'auto_retry = "1h"'
LONG = {"text": "long", "title": "t" * (MAX_TITLE + 1)}


def works(method, path):
    return None


def test_a_title_cut_short_is_accepted_as_published(pubtx):
    held = pubtx.start().publish("long", payload=LONG)
    assert standing(held) == "UNVERIFIED PAYLOAD_MISMATCH"
    assert "accept" in pubtx.cli("explain", held["publishTransactionId"]).lower()
    link = {"publishIntentId": "long", "output": "url", "pointer": "/text"}
    next_step = pubtx.publish("next", payload={"text": None}, inputs=[link], wait="0s")
    # The step marks it as awaited, and the CLI refuses a version that changes under it.
    until(lambda: pubtx.get(held)["version"] != held["version"])
    pubtx.cli("resolve", "accept", held["publishTransactionId"], "--note", "reads well", "--yes")
    closed = pubtx.get(held)
    assert (standing(closed), closed["effect"]) == ("CLOSED DIFFERENCE_ACCEPTED", "EFFECT_REPORTED")
    assert closed["outputs"] == {"url": pubtx.news.posts["1"]["url"]}
    assert pubtx.entries(held, "ACCEPT by editor")[0]["note"] == "reads well"
    pubtx.cli("get", held["publishTransactionId"])
    pubtx.reaches(next_step, "VERIFIED")
    assert pubtx.news.texts() == [closed["outputs"]["url"], "long"]
    assert standing(pubtx.change("removal", withdraws="long")) == "VERIFIED"
    assert "1" not in pubtx.news.posts


def test_only_a_difference_in_content_is_accepted(pubtx):
    pubtx.start()
    cut, foreign = pubtx.publish("cut", payload=LONG), pubtx.publish("foreign", payload=LONG)
    pubtx.news.posts["2"]["author"] = "bob"
    pubtx.call("ResolveTransaction", named(foreign) | {"action": "ACTION_RECHECK", "note": "x"})
    pubtx.settled(foreign)
    pubtx.news.fault = lambda method, path: 500 if method == "GET" else None
    unread = pubtx.publish("unread")
    for one in foreign, unread:
        refusal = pubtx.refusal("ResolveTransaction", named(one) | {"action": "ACTION_ACCEPT", "note": "x"})
        assert refusal == (409, "ACTION_NOT_ALLOWED")
    done = pubtx.call("BulkResolveTransactions", {"action": "ACTION_ACCEPT", "note": "x"})
    assert (done["resolvedCount"], done["skippedCount"]) == ("1", "2")
    assert standing(pubtx.get(cut)) == "CLOSED DIFFERENCE_ACCEPTED"


OUTAGES = {
    "errors": lambda method, path: 503,
    "a refused credential": lambda method, path: 401,
    "lost responses": lambda method, path: LOSE_RESPONSE,
    "failing reads": lambda method, path: 503 if method == "GET" else None,
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_holds_clear_after_an_outage_with_no_duplicates(pubtx, outage):
    pubtx.news.fault = OUTAGES[outage]
    names = [f"post{number:02}" for number in range(12)]
    requests = [intent(name, wait=None) for name in names]
    pubtx.start(news=AUTO_RETRY).call("BatchPublish", {"requests": requests}, "author")

    def listed(**wanted):
        return pubtx.call("ListTransactions", {"filter": wanted})["transactions"]

    # One at a time is tried again while the outage lasts.
    held = until(lambda: len(found := listed(phases=["PHASE_HELD"])) >= len(names) - 1 and found)
    pubtx.news.fault = works
    until(lambda: len(listed(states=["STATE_VERIFIED"])) == len(names))
    assert pubtx.news.texts() == names
    assert all(pubtx.entries(one, "RETRY by auto_retry") for one in held)


def test_it_leaves_alone_what_needs_a_person(pubtx):
    news = pubtx.start(news='resend = "manual"').news
    cut, attested = pubtx.publish("cut", payload=LONG), pubtx.publish("attested", payload=LONG)
    del news.posts["2"]
    confirm = named(attested) | {"action": "ACTION_CONFIRM_ABSENT", "note": "x"}
    until(lambda: pubtx.send("ResolveTransaction", confirm)[0] == 200)
    news.fault = lambda method, path: 503
    unknown, cancelled = pubtx.publish("unknown"), pubtx.publish("cancelled")
    pubtx.call("CancelTransaction", named(cancelled))
    pubtx.blog.fault = lambda method, path: 401
    elsewhere = pubtx.publish("elsewhere", "blog/alice")
    news.fault = pubtx.blog.fault = works
    pubtx.start(news=f'{AUTO_RETRY}\nresend = "manual"').publish("fine")
    pubtx.reaches(unknown, "DEFERRED RESEND_NEEDS_APPROVAL")
    pubtx.reaches(cancelled, "CANCELLED")
    let_jobs_run()
    assert (news.texts(), len(news.writes), pubtx.blog.texts()) == (["fine", "long"], 5, [])
    assert not any(pubtx.entries(one, "by auto_retry") for one in (cut, attested, elsewhere))


def test_it_gives_up_at_its_age(pubtx):
    pubtx.news.fault = lambda method, path: 401
    old = pubtx.start().publish("old")
    time.sleep(1)
    pubtx.news.fault = works
    pubtx.start(news='auto_retry = "1s"').publish("new")
    let_jobs_run()
    assert (standing(pubtx.get(old)), pubtx.news.texts()) == ("DEFERRED CREDENTIALS_REFUSED", ["new"])


def test_it_waits_out_a_pause_and_clears_a_change(pubtx):
    pubtx.start().publish("one")
    pubtx.news.fault = lambda method, path: 503
    edit = pubtx.change("edit", amends="one", payload={"text": "two"})
    assert edit["phase"] == "PHASE_HELD"
    pubtx.call("PauseAccounts", {"provider": "news", "note": "x"})
    pubtx.news.fault = works
    pubtx.start(news=AUTO_RETRY)
    let_jobs_run()
    assert pubtx.news.texts() == ["one"]
    pubtx.call("ResumeAccounts", {"provider": "news"})
    pubtx.reaches(edit, "VERIFIED")
    assert pubtx.news.texts() == ["two"]
