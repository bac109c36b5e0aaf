"""The console's pages update while they are open."""

from console_site import page_of

pytest_plugins = ["console_fixtures"]


def test_the_overview_follows_events_and_says_when_it_cannot(site, console):
    assert "Nothing is held" in console.sign_in("oncall")
    console.type("[name=q]", "half an i")
    site.hold("keyed", "new")
    console.until(lambda: "CREDENTIALS_REFUSED" in console.text("#holds") and console.intents() == ["new"])
    assert console.properties("[name=q]:focus", "value") == ["half an i"]

    site.stop()
    console.until(lambda: "the server cannot be reached" in console.text("#stale:not([hidden])"))
    assert console.intents() == ["new"]


def test_an_update_leaves_a_form_as_it_is_being_filled_in(site, console):
    one = site.hold("keyed", "held")
    console.sign_in("oncall", page_of(one))
    console.click("[value=RETRY]")
    console.type("[name=note]", "The token is ")
    site.pubtx("evidence", one["publish_transaction_id"], caller="keyed-only")
    console.until(lambda: "keyed-only" in console.text("#timeline"))

    console.type(":focus", "renewed")
    console.press("#resolve button")
    assert console.texts("#timeline q") == ["The token is renewed"]
    console.until(lambda: "VERIFIED" in console.text("h1") and not console.texts("#resolve, #cancel"))
    assert site.published() == ["Hello"]
