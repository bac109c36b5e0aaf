"""What the console shows of the provider's side: evidence, and audits."""

from console_site import page_of

pytest_plugins = ["console_fixtures"]


def cut_short(site):
    site.script(creates=[{"rewrite": {"text": "Embargoed unt"}}])
    return site.publish("media", "cut", text="Embargoed until noon")


def test_evidence_marks_what_differs_and_its_viewing_is_recorded(site, console):
    assert "Embargoed" not in console.sign_in("oncall", page_of(cut_short(site)))
    assert "oncall" not in console.text("#timeline")
    assert "differs" in console.text("#read-back") and "Observed" not in console.text("#read-back")

    page = console.follow("See the payload and the request")
    assert console.texts("pre mark") == ['"text": "Embargoed until noon"', '"text": "Embargoed unt"']
    assert f"POST {site.mock}/media/news/posts" in page and "authorization" in page.lower()
    assert "secret-of-alice" not in console.driver.page_source

    console.follow("cut")
    assert console.text("#timeline").count("oncall") == 1


def test_evidence_is_refused_without_the_permission(site, console):
    page = page_of(cut_short(site))
    for caller in ("no-payloads", "viewer"):
        assert "See the payload" not in console.sign_in(caller, page)
        assert "Embargoed" not in console.driver.page_source
        assert "may not see payloads" in console.open(f"{page}/evidence")
        assert console.status == 403 and "Embargoed" not in console.driver.page_source


def test_a_look_alike_is_a_link(site, console):
    twin = site.ask_mock("POST", "/media/news/posts", {"text": "Hello"})
    site.script(creates=["lose_request"])
    one = site.publish("listed", "unsure", "--max-reads", "2")
    assert "It has our text, and no marker" in console.sign_in("oncall", f"{page_of(one)}/evidence")
    assert console.properties("td[data-heading=Resource] a", "href") == [twin["url"]]


def test_each_duplicate_is_a_link(site, console):
    one = site.doubt("twice")
    site.script()
    (first,) = site.ask_mock("GET", "/media/news/posts")["items"]
    second = site.ask_mock("POST", "/media/news/posts", {"text": "Hello", "client_ref": first["client_ref"]})

    console.sign_in("oncall", page_of(one))
    console.resolve("RECHECK", "Their list is back")
    console.reload_until(lambda: "UNVERIFIED" in console.text("h1"))
    assert "It has our marker" in console.follow("See the payload and the request")
    assert sorted(console.properties("td[data-heading=Resource] a", "href")) == [first["url"], second["url"]]


def test_an_audit_shows_what_has_changed_or_gone(site, console):
    _, edited, deleted = (site.publish("media", intent) for intent in ("intact", "edited", "deleted"))
    site.ask_mock("PATCH", f"/media/news/posts/{edited['provider_resource_id']}", {"text": "Goodbye"})
    site.ask_mock("DELETE", f"/media/news/posts/{deleted['provider_resource_id']}")

    assert "Nothing." in console.sign_in("oncall", "/audit")
    console.press("#start button")
    console.reload_until(lambda: console.intents() == ["deleted", "edited"])
    verdicts = zip(console.texts("td[data-heading=Intent] a"), console.texts("#findings .badge"), strict=True)
    assert dict(verdicts) == {"edited": "CHANGED", "deleted": "GONE"}
    assert edited["outputs"]["url"] in console.properties("#findings a", "href")

    console.press("#findings button")
    assert "Goodbye" in console.texts("mark")

    console.sign_in("viewer", "/audit")
    assert console.intents() == ["deleted", "edited"] and "Goodbye" not in console.driver.page_source
