"""Verified resources are read again."""

import pytest
from board import MAX_TITLE, let_jobs_run, named, standing, unstarted_pubtx
from conftest import PROJECT, until

pubtx = pytest.fixture(unstarted_pubtx)


def verdicts(results):
    return {one["transaction"]["publishIntentId"]: one["verdict"].removeprefix("VERDICT_") for one in results}


def audit(pubtx, caller="editor", **wanted):
    return verdicts(one["result"] for one in pubtx.stream("AuditTransactions", {"filter": wanted}, caller))


def findings(pubtx):
    return verdicts(pubtx.call("ListAuditFindings")["findings"])


def test_each_verdict_is_reported_and_nothing_changes(pubtx):
    news, names = pubtx.start().news, ["unchanged", "changed", "gone", "unreadable", "duplicated"]
    published = {name: pubtx.publish(name) for name in names}
    assert "5 unchanged" in pubtx.cli("audit")
    news.posts["2"]["text"] = "defaced"
    gone = news.posts.pop("3")
    news.fault = lambda method, path: 500 if path == "/posts/4" else None
    copy = news.add("posts", news.posts["5"])
    assert audit(pubtx) == {name: name.upper() for name in names}
    shown = pubtx.cli("audit", code=4)
    assert "defaced" in shown and f"also on {copy['id']}" in shown
    [related] = pubtx.call("GetEvidence", named(published["duplicated"]))["relatedResources"]
    assert related == {"providerResourceId": copy["id"], "url": copy["url"], "lookAlike": False}
    pubtx.cli("audit", "--intent", "unreadable", code=3)
    assert findings(pubtx) == {name: name.upper() for name in names[1:]}
    assert "1 gone" in pubtx.cli("audit", "--findings", caller="viewer", code=4)
    assert pubtx.metric("pubtx_audit_findings_total", provider="news") == 4
    until(lambda: pubtx.metric("pubtx_open_audit_findings") == 4)
    assert pubtx.entries(published["changed"], "audit by editor: CHANGED")
    assert {standing(pubtx.get(one)) for one in published.values()} == {"VERIFIED"}
    assert len(news.writes) == 5

    news.posts["2"]["text"], news.posts["3"], news.fault = "changed", gone, lambda method, path: None
    del news.posts[copy["id"]]
    pubtx.cli("audit")
    assert findings(pubtx) == {}
    until(lambda: not pubtx.metric("pubtx_open_audit_findings"))


def test_lost_access_is_not_taken_for_gone(pubtx):
    pubtx.start().publish("one")
    pubtx.news.fault = lambda method, path: 404
    assert audit(pubtx) == {"one": "UNREADABLE"}


def test_it_compares_with_the_latest_change(pubtx):
    pubtx.start().publish("one", payload={"text": "first", "title": "First"})
    pubtx.change("a", amends="one", payload={"text": "second", "title": "Second"})
    pubtx.change("b", amends="one", payload={"text": "third"})
    assert audit(pubtx) == {"one": "UNCHANGED"}
    post = pubtx.news.posts["1"]
    for edit in {"text": "second"}, {"title": "First"}:
        pubtx.news.posts["1"] = post | edit
        assert audit(pubtx) == {"one": "CHANGED"}
    pubtx.change("c", withdraws="one")
    assert audit(pubtx) == {"one": "UNCHANGED"}
    pubtx.news.posts["1"] = post
    assert audit(pubtx) == {"one": "CHANGED"}


def test_a_change_that_was_never_sent_does_not_hide_an_edit(pubtx):
    pubtx.start().publish("one")
    pubtx.start(news="approval = true").change("removal", withdraws="one")
    pubtx.news.posts["1"]["text"] = "defaced"
    assert audit(pubtx) == {"one": "CHANGED"}


def test_filters_and_pauses_keep_it_from_reading(pubtx):
    pubtx.start().publish("labelled", labels={"team": "a"})
    pubtx.publish("bobs", "news/bob")
    pubtx.publish("blog", "blog/alice")
    pubtx.publish_image("image", b"x", "blog/alice")
    pubtx.publish("held", payload={"text": "x", "title": "t" * (MAX_TITLE + 1)})
    assert audit(pubtx, labels={"team": "a"}) == {"labelled": "UNCHANGED"}
    assert audit(pubtx, targetAccount="bob") == {"bobs": "UNCHANGED"}
    assert audit(pubtx, phases=["PHASE_HELD"]) == {}
    pubtx.blog.held["images"]["2"]["sha256"] = "0" * 64
    assert audit(pubtx, provider="blog") == {"blog": "UNCHANGED", "image": "CHANGED"}
    pubtx.call("PauseAccounts", {"provider": "news", "note": "x"})
    pubtx.news.reads.clear()
    assert audit(pubtx, provider="news") == {"labelled": "SKIPPED", "bobs": "SKIPPED"}
    assert not pubtx.news.reads


def test_it_covers_more_than_a_page_without_a_list_for_each(pubtx):
    pubtx.start()
    names = [f"post{number}" for number in range(60)]
    for name in names:
        pubtx.publish(name)
    pubtx.news.posts.clear()
    pubtx.news.reads.clear()
    assert audit(pubtx) == dict.fromkeys(names, "GONE")
    assert sum(path == "/posts" for _, path, _ in pubtx.news.reads) < len(names) / 2
    assert "60 gone" in pubtx.cli("audit", "--findings", code=4)


def test_a_schedule_finds_an_edit_and_records_it_once(pubtx):
    one = pubtx.start(news='audit = { every = "1s" }').publish("one")
    pubtx.publish("blog", "blog/alice")
    pubtx.news.posts["1"]["text"] = pubtx.blog.posts["1"]["text"] = "defaced"
    assert until(lambda: findings(pubtx)) == {"one": "CHANGED"}
    pubtx.news.reads.clear()
    until(lambda: len(pubtx.news.reads) > 2)
    assert len(pubtx.entries(one, "audit by the schedule: CHANGED")) == 1
    assert pubtx.metric("pubtx_audit_findings_total") == 1
    assert "defaced" not in pubtx.log.read_text() + str(pubtx.call("GetHistory", named(one), "viewer"))


def test_a_schedule_leaves_out_what_is_old(pubtx):
    pubtx.start().publish("old")
    pubtx.news.reads.clear()
    pubtx.start(news='audit = { every = "1s", max_age = "1s" }')
    let_jobs_run(2)
    assert not pubtx.news.reads


def test_findings_and_lag_have_alerts():
    alerts = (PROJECT / "deploy/alerts.yml").read_text()
    assert "audit_findings" in alerts and "pubtx_webhook_lag_seconds" in alerts


def test_a_difference_that_was_accepted_is_no_finding(pubtx):
    pubtx.start().publish("one", payload={"text": "one", "title": "short"})

    def cut_titles(method, path):
        post = pubtx.news.posts["1"]
        post["title"] = post["title"][:MAX_TITLE]

    pubtx.news.fault = cut_titles
    edit = pubtx.change("edit", amends="one", payload={"title": "t" * (MAX_TITLE + 1)})
    pubtx.call("ResolveTransaction", named(edit) | {"action": "ACTION_ACCEPT", "note": "x"})
    assert audit(pubtx)["one"] in ("UNCHANGED", "PRESENT")
    pubtx.news.posts["1"]["text"] = "defaced"
    assert audit(pubtx) == {"one": "CHANGED"}


def test_a_mistyped_name_is_no_clean_audit(pubtx):
    pubtx.start().publish("gone")
    pubtx.news.posts.clear()
    for flags in (
        ["--provider", "nwes"],
        ["--account", "alcie"],
        ["--provider", "blog", "--account", "news/alice"],
    ):
        pubtx.cli("audit", *flags, code=1)
    for account in "alice", "news/alice":
        assert "1 gone" in pubtx.cli("audit", "--account", account, code=4)
